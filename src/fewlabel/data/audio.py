"""Decoding recordings."""

import io
from pathlib import Path

import numpy as np

from fewlabel.common.errors import first_line
from fewlabel.data.items import Source, Unreadable

WINDOW_SECONDS, MAX_WINDOWS = 30, 4
SHORTEST_SECONDS, RATES = 0.1, range(1000, 768_001)


def read_windows(source: Source, rate: int) -> list[np.ndarray]:
    """A recording in mono at `rate`, in equal windows. From a long one, only a few that are spread over it."""
    import soundfile
    import soxr

    assert isinstance(source, Path | bytes)
    try:
        with (
            source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as stream,
            soundfile.SoundFile(stream) as file,
        ):
            if file.samplerate not in RATES:
                raise ValueError(f"a sample rate of {file.samplerate:,} Hz is outside the limits")
            count = min(-(-file.frames // (WINDOW_SECONDS * file.samplerate)), MAX_WINDOWS)
            windows = []
            for number in range(count):
                file.seek(number * file.frames // count)
                frames = min(file.frames // count, WINDOW_SECONDS * file.samplerate)
                mono = [block.mean(1) for block in file.blocks(2**16, frames=frames, dtype="float32", always_2d=True)]
                windows.append(soxr.resample(np.concatenate(mono), file.samplerate, rate))
    except soundfile.LibsndfileError:
        raise Unreadable("not audio in a format that we read") from None
    except (OSError, ValueError, RuntimeError) as error:
        raise Unreadable(first_line(error)) from None
    if not windows or not all(np.isfinite(window).all() for window in windows):
        raise Unreadable("the recording is empty or damaged")
    return [np.pad(window, (0, max(int(SHORTEST_SECONDS * rate) - len(window), 0))) for window in windows]
