"""Images to vectors, through an encoder and the cache."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from fewlabel.data.cache import open_cache
from fewlabel.data.images import decode_many, reason
from fewlabel.data.items import Items, digest
from fewlabel.device import Hardware
from fewlabel.models.encoders import Encoder
from fewlabel.progress import Reporter

RECIPE = 1
"""Part of the cache's key. Raise it when a change to decoding or pooling changes an image's vector."""


class Embedder:
    def __init__(self, encoder: Encoder, side: int, hardware: Hardware) -> None:
        self.encoder, self.side, self.hardware = encoder, side, hardware

    @cached_property
    def _embed(self) -> Callable[[Tensor], Tensor]:
        return self.encoder.load(self.side, self.hardware)

    def __call__(self, items: Items, reporter: Reporter) -> tuple[Items, Tensor]:
        """The readable items and their vectors. Only images that the cache lacks are decoded."""
        sources = items.images()
        digests: dict[int, bytes] = {}
        failures: dict[int, str] = {}
        for row, source in enumerate(sources):
            try:
                digests[row] = digest(source)
            except OSError as error:
                failures[row] = reason(error)

        key = f"{self.encoder.fingerprint}-{self.side}px-{self.hardware.precision}-v{RECIPE}"
        with open_cache(key) as cache:
            vectors = {row: vector for row in digests if (vector := cache.get(digests[row])) is not None}
            if missing := [row for row in digests if row not in vectors]:
                # On a CPU, few enough pixels that the activations stay in its cache.
                batch = max(2**19 // self.side**2, 1) if self.hardware.device.type == "cpu" else 128
                with reporter.job(f"Embedding {len(missing):,} images") as report:
                    cached = len(vectors)
                    for rows, pixels in decode_many(sources, missing, self.side, failures, batch):
                        vectors.update(zip(rows, self._embed(torch.from_numpy(pixels)).numpy(), strict=True))
                        cache.put((digests[row], vectors[row]) for row in rows)
                        report((len(vectors) - cached) / len(missing))
        return items.skip(failures), torch.from_numpy(np.array([vectors[row] for row in sorted(vectors)]))
