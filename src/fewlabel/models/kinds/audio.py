"""Recordings."""

from functools import cached_property

import numpy as np
import torch

from fewlabel.common.errors import needs_extra
from fewlabel.data.audio import read_windows
from fewlabel.data.decoding import decode_many
from fewlabel.data.items import Items
from fewlabel.models.aspects import MEANING
from fewlabel.models.encoders.audio import audio_network, sample_rate, standardizes
from fewlabel.models.kinds.base import Adapter
from fewlabel.models.kinds.cached import Blocks
from fewlabel.models.network import Layers


class Audio(Adapter):
    kind = "audio"
    default_encoder = "openai/whisper-tiny"
    large_encoder = "openai/whisper-small"

    def _basic_reading_agrees(self) -> bool:
        return sample_rate(self.encoder) == sample_rate(self.encoder.basic) and standardizes(self.encoder)

    @cached_property
    def _network(self) -> Layers:
        return self.frozen(audio_network(self.encoder))

    def _measure_aspects(self) -> dict[str, int]:
        return {MEANING: len(self._vector([np.zeros(sample_rate(self.encoder), np.float32)]))}

    def embed(self, items: Items, rows: list[int], failures: dict[int, str]) -> Blocks:
        with needs_extra("audio", "Reading audio"):
            import soundfile  # noqa: F401
            import soxr  # noqa: F401

        rate = sample_rate(self.encoder)
        for recordings in decode_many(lambda row: read_windows(items.content[row], rate), rows, failures, 16):
            yield list(recordings), np.stack([self._vector(windows) for windows in recordings.values()])

    def _vector(self, windows: list[np.ndarray]) -> np.ndarray:
        return torch.cat([self._network(torch.from_numpy(window)[None]) for window in windows]).mean(0).numpy()
