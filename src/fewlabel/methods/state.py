"""Statistics that methods carry between steps.

All state is in buffers that are updated in place, with fixed shapes and without reading a value on the host.
"""

import torch
from torch import Tensor, nn


class Running(nn.Module):
    """An exponential moving average. With `adopt_first`, the first value replaces `start`."""

    value: Tensor
    rate: Tensor

    def __init__(self, start: Tensor | float, momentum: float, *, adopt_first: bool = False) -> None:
        super().__init__()
        self.momentum = momentum
        self.register_buffer("value", torch.as_tensor(start, dtype=torch.float32).clone())
        self.register_buffer("rate", torch.tensor(1.0 if adopt_first else 1 - momentum))

    def forward(self, new: Tensor, *, first: Tensor | None = None) -> Tensor:
        """Update and return the average. `first`, if given, is adopted in place of the first `new`."""
        if first is not None:
            new = torch.where(self.rate == 1, first, new)
        self.value.lerp_(new.detach(), self.rate)
        self.rate.fill_(1 - self.momentum)
        return self.value


class History(nn.Module):
    """Each item's last `window` values. Slots not yet written hold `empty`."""

    values: Tensor
    visits: Tensor

    def __init__(self, size: int, window: int, empty: float, dtype: torch.dtype) -> None:
        super().__init__()
        self.register_buffer("values", torch.full((size, window), empty, dtype=dtype))
        self.register_buffer("visits", torch.zeros(size, dtype=torch.long))

    def forward(self, ids: Tensor, new: Tensor) -> Tensor:
        """Record one value per item and return their windows. Copies of an id must have equal values."""
        visits = self.visits[ids]
        self.values[ids, visits % self.values.shape[1]] = new.to(self.values.dtype)
        self.visits[ids] = visits + 1
        return self.values.index_select(0, ids)


class Queue(nn.Module):
    """The last `size` rows. Slots not yet written hold zeros."""

    rows: Tensor
    written: Tensor

    def __init__(self, size: int, width: int) -> None:
        super().__init__()
        self.register_buffer("rows", torch.zeros(size, width))
        self.register_buffer("written", torch.zeros((), dtype=torch.long))

    def forward(self, new: Tensor) -> None:
        new = new.detach()[-len(self.rows) :]
        self.rows[(self.written + torch.arange(len(new), device=new.device)) % len(self.rows)] = new
        self.written.add_(len(new))

    def mean(self) -> Tensor:
        return self.rows.sum(0) / self.written.clamp(1, len(self.rows))


class LastCopy(nn.Module):
    """Settles what an item that is repeated in a batch records: its last copy speaks for all."""

    scratch: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("scratch", torch.zeros(size), persistent=False)

    def forward(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        """For each row, the last row with the same id, and whether that is the row itself."""
        rows = torch.arange(len(ids), device=ids.device)
        # Apple's GPUs lack this for integers. A float holds any row's number exactly.
        last = self.scratch.scatter_reduce_(0, ids, rows.float(), "amax", include_self=False)[ids].long()
        return last, last == rows


class CountGap(nn.Module):
    """For each pool item, how far its most predicted class leads the runner-up, in votes.

    Votes count over the item's last `window` visits, or over all of them if `window` is None.
    An item that is repeated in a batch gets one vote, from its last copy.
    """

    gaps: Tensor
    total: Tensor
    counts: Tensor

    def __init__(self, size: int, num_classes: int, window: int | None, *, data_map: bool = False) -> None:
        super().__init__()
        self.num_classes = num_classes
        self.register_buffer("gaps", torch.zeros(size, dtype=torch.long))
        self.register_buffer("total", torch.zeros((), dtype=torch.long))
        self.last_copy = LastCopy(size)
        self.votes: History | None = None
        self.confidences: History | None = None
        if window is None:
            self.register_buffer("counts", torch.zeros(size, num_classes, dtype=torch.int32))
        else:
            # Empty slots vote for an extra class that is never counted.
            dtype = torch.uint8 if num_classes < 2**8 else torch.int16 if num_classes < 2**15 else torch.int32
            self.votes = History(size, window, num_classes, dtype)
            if data_map:
                self.confidences = History(size, window, torch.nan, torch.float32)

    def forward(self, ids: Tensor, probs: Tensor) -> Tensor:
        """Record each item's predicted class and return the gaps, that vote included."""
        return self.vote(ids, *probs.detach().max(-1))

    def vote(self, ids: Tensor, confidence: Tensor, labels: Tensor) -> Tensor:
        last, is_last = self.last_copy(ids)
        if self.confidences is not None:
            self.confidences(ids, confidence[last])
        leaders = self._count(ids, labels[last]).topk(2).values.long()
        gaps = leaders[:, 0] - leaders[:, 1]
        self.total.add_(((gaps - self.gaps[ids]) * is_last).sum())
        self.gaps[ids] = gaps
        return gaps

    def _count(self, ids: Tensor, labels: Tensor) -> Tensor:
        if self.votes is None:
            counts = self.counts[ids].scatter_add_(1, labels[:, None], self.counts.new_ones(len(ids), 1))
            self.counts[ids] = counts
            return counts
        window = self.votes(ids, labels).long()
        counts = window.new_zeros(len(ids), self.num_classes + 1)
        return counts.scatter_add_(1, window, torch.ones_like(window))[:, :-1]

    def pool_mean(self) -> Tensor:
        return self.total / max(len(self.gaps), 1)

    def data_map(self) -> tuple[Tensor, Tensor]:
        """The mean and sample standard deviation of each item's top probability over its window."""
        if self.confidences is None:
            raise RuntimeError("A data map needs data_map=True and a window.")
        values = self.confidences.values
        mean = values.nanmean(1)
        degrees = (values.isfinite().sum(1) - 1).clamp(min=1)
        return mean, ((values - mean[:, None]).square().nansum(1) / degrees).sqrt()
