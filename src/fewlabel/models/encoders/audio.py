"""Audio encoders from transformers: Whisper's, and those that take a waveform, such as wav2vec 2.0."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fewlabel.models.encoders.folder import Encoder

PEAK = 0.5
PROCESSOR = "feature_extractor", "audio_processor"


def sample_rate(encoder: Encoder) -> int:
    return encoder.processor(*PROCESSOR).get("sampling_rate", 16000)


def standardizes(encoder: Encoder) -> bool:
    """Whether a model of waveforms takes them with a mean of 0 and a variance of 1."""
    return not encoder.follows_library or encoder.processor(*PROCESSOR).get("do_normalize", True)


class _Whisper(nn.Module):
    """The upper half of Whisper's encoder layers, side by side.

    It learned on 30 s with silence at the end. A second of silence serves it nearly as well, for far less work.
    """

    filters: Tensor
    FFT, HOP = 400, 160

    def __init__(self, encoder: Any, rate: int) -> None:
        from transformers.audio_utils import mel_filter_bank

        super().__init__()
        self.encoder, self.rate = encoder, rate
        filters = mel_filter_bank(self.FFT // 2 + 1, encoder.num_mel_bins, 0, rate / 2, rate, "slaney", "slaney")
        self.register_buffer("filters", torch.from_numpy(filters.T).float())

    def forward(self, wave: Tensor) -> Tensor:
        frames = wave.shape[1] // (2 * self.HOP)
        wave = F.pad(wave, (0, self.rate))[:, : 2 * self.HOP * self.encoder.max_source_positions]
        with torch.autocast(wave.device.type, enabled=False):
            window = torch.hann_window(self.FFT, device=wave.device)
            power = torch.stft(wave, self.FFT, self.HOP, window=window, return_complex=True)[..., :-1].abs().square()
            levels = (self.filters @ power).clamp(min=1e-10).log10()
            levels = (levels.maximum(levels.max() - 8) + 4) / 4
        encoder = self.encoder
        hidden = F.gelu(encoder.conv2(F.gelu(encoder.conv1(levels)))).mT
        layers = [hidden + encoder.embed_positions.weight[: hidden.shape[1]]]
        for layer in encoder.layers:
            layers.append(layer(layers[-1], None))
        upper_half = layers[1 + len(encoder.layers) // 2 :]
        return torch.cat([encoder.layer_norm(hidden[:, :frames]) for hidden in upper_half], dim=-1)


class _Waveform(nn.Module):
    def __init__(self, model: Any, standardize: bool) -> None:
        super().__init__()
        self.model, self.standardize = model, standardize

    def forward(self, wave: Tensor) -> Tensor:
        wave = F.layer_norm(wave, wave.shape[1:], eps=1e-7) if self.standardize else wave
        # The last layers of a model that was tuned to transcribe keep little but the letters.
        layers = self.model(wave, output_hidden_states=True)["hidden_states"]
        return torch.stack(layers[1:]).mean(0)


class _Recording(nn.Module):
    """From one waveform, shaped (1, samples) and of any loudness, to the mean of its frames' vectors."""

    def __init__(self, frames: nn.Module) -> None:
        super().__init__()
        self.frames = frames

    def forward(self, wave: Tensor) -> Tensor:
        return self.frames(wave * (PEAK / wave.abs().max().clamp(min=1e-6))).float().mean(1)


def audio_network(encoder: Encoder) -> nn.Module:
    with encoder.loading("audio", "Choose a Whisper, wav2vec 2.0, HuBERT or WavLM model."):
        model, rate = encoder.transformers_model()[0], sample_rate(encoder)
        is_whisper = model.config.model_type == "whisper"
        network = _Recording(_Whisper(model.encoder, rate) if is_whisper else _Waveform(model, standardizes(encoder)))
        with torch.no_grad():
            network.eval()(torch.zeros(1, rate // 10))
    return network
