"""A training loop's state in one file, which appears whole or not at all."""

import json
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, frombuffer, uint8

from fewlabel.common.errors import InputError, first_line
from fewlabel.common.storage import write_atomically
from fewlabel.device import processes

FORMAT_VERSION = 2
DEFAULT_SECONDS = 300


class State(NamedTuple):
    tensors: dict[str, Tensor]
    values: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> State:
        try:
            tensors = load(path.read_bytes())
            values = json.loads(tensors.pop("values").numpy().tobytes())
        except (SafetensorError, ValueError, KeyError) as error:
            raise InputError(f"{path} is damaged ({first_line(error)}). Start again with --overwrite.") from None
        if values["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path} was saved by a newer fewlabel. Upgrade fewlabel to resume it.")
        return cls(tensors, values)


class Checkpoints:
    """Saves every so many steps, or every few minutes. `identity` says which run the state belongs to."""

    def __init__(self, path: Path, every: int | None, identity: Mapping[str, Any]) -> None:
        self.path, self._every, self._identity, self._saved_at = path, every, identity, time.monotonic()

    def due(self, steps: int) -> bool:
        return steps % self._every == 0 if self._every else time.monotonic() - self._saved_at > DEFAULT_SECONDS

    def save(self, state: State) -> None:
        if processes.rank() == 0:
            values = json.dumps({"format_version": FORMAT_VERSION, "identity": self._identity, **state.values})
            tensors = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in state.tensors.items()}
            write_atomically(self.path, save(tensors | {"values": frombuffer(bytearray(values.encode()), dtype=uint8)}))
        self._saved_at = time.monotonic()


@contextmanager
def deferring_interrupts(wanted: bool) -> Iterator[Callable[[], bool]]:
    """Ctrl-C only sets a flag, so that the step in hand can finish. A second one interrupts at once."""
    pressed = threading.Event()

    def handle(*_: Any) -> None:
        pressed.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    is_ours = threading.current_thread() is threading.main_thread()
    if wanted := wanted and is_ours and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, handle)
    try:
        yield pressed.is_set
    finally:
        if wanted:
            signal.signal(signal.SIGINT, signal.default_int_handler)
