"""Replaying a training step as one CUDA graph, which spares the host its thousand kernel launches."""

import gc
from collections.abc import Callable

import torch
from torch import Tensor

from fewlabel.common.errors import first_line
from fewlabel.methods.interface import Batch, Step

REHEARSALS = 3
"""Steps that run as usual first, so that kernels are chosen and the optimizer's state exists."""


class CapturedStep:
    """Calls `update` as it is for a few batches, then records it and replays the recording.

    A recording holds addresses and no Python, so `update` must keep all that changes in tensors, in place.
    The result's tensors are overwritten by the next call.
    """

    def __init__(self, update: Callable[[Batch], Step], device: torch.device) -> None:
        self._update, self._device, self._stream = update, device, torch.cuda.Stream(device)
        self.fault: str | None = None
        """Why recording failed, after which every step runs as it is."""
        self._shapes: list[torch.Size] = []
        self.forget()

    def forget(self) -> None:
        """Record again, since the step may now do something else."""
        self._rehearsed = 0
        self._recording: tuple[torch.cuda.CUDAGraph, Batch, Step] | None = None

    def __call__(self, batch: Batch) -> Step:
        if self.fault:
            return self._update(batch)
        if (shapes := [tensor.shape for tensor in _inputs(batch)]) != self._shapes:
            self._shapes = shapes
            self.forget()
        with torch.cuda.device(self._device):
            if self._rehearsed < REHEARSALS:
                return self._rehearse(batch)
            self._recording = self._recording or self._record(batch)
            if not self._recording:
                return self._update(batch)
            graph, recorded, result = self._recording
            for place, tensor in zip(_inputs(recorded), _inputs(batch), strict=True):
                place.copy_(tensor)
            graph.replay()
        return result

    def _rehearse(self, batch: Batch) -> Step:
        self._rehearsed += 1
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            result = self._update(batch)
        torch.cuda.current_stream().wait_stream(self._stream)
        return result

    def _record(self, batch: Batch) -> tuple[torch.cuda.CUDAGraph, Batch, Step] | None:
        views = {name: view.clone() for name, view in batch.views.items()}
        labeled_ids = None if batch.labeled_ids is None else batch.labeled_ids.clone()
        recorded = Batch(batch.x.clone(), batch.y.clone(), views, batch.ids.clone(), labeled_ids=labeled_ids)
        graph = torch.cuda.CUDAGraph()
        gc.collect()  # Freeing an earlier run's graph in the middle of a recording would spoil it.
        # A recording that fails leaves its stream current, and the generator waiting for it to end.
        generator = torch.cuda.default_generators[torch.cuda.current_device()]
        random_state = generator.clone_state()
        try:
            with torch.cuda.stream(self._stream), torch.cuda.graph(graph, stream=self._stream):
                return graph, recorded, self._update(recorded)
        except RuntimeError as error:
            generator.graphsafe_set_state(random_state)
            self.fault = first_line(error.__context__ or error)
            return None


def _inputs(batch: Batch) -> list[Tensor]:
    return [
        batch.x,
        batch.y,
        batch.ids,
        *batch.views.values(),
        *([] if batch.labeled_ids is None else [batch.labeled_ids]),
    ]
