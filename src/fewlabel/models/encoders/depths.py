"""Listening to a transformer's inner layers."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from torch import Tensor, nn


def layer_at(depth: float, count: int) -> int:
    return max(round(depth * count) - 1, 0)


@contextmanager
def tapped(model: Any, depths: Sequence[float]) -> Iterator[dict[float, Tensor]]:
    """Fills with the output at each share of the depth, unless the model has no plain stack of layers.

    transformers' own `output_hidden_states` leaves hooks behind that cannot be pickled.
    """
    count, outputs = getattr(model.config, "num_hidden_layers", None), dict[float, Tensor]()
    stacks = (part for part in model.modules() if isinstance(part, nn.ModuleList) and len(part) == count)

    def keep(depth: float, _: nn.Module, __: Any, output: Any) -> None:
        outputs[depth] = output if isinstance(output, Tensor) else output[0]

    with ExitStack() as hooks:
        if depths and (stack := next(stacks, None)):
            for depth in depths:
                hooks.enter_context(stack[layer_at(depth, len(stack))].register_forward_hook(partial(keep, depth)))
        yield outputs
