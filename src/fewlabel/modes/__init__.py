"""The `--train` modes. Each says how items become tensors, and which network and views go with them."""

from fewlabel.modes.base import Mode
from fewlabel.modes.finetune import Finetune
from fewlabel.modes.head import Head
from fewlabel.modes.scratch import Scratch

MODES: dict[str, type[Mode]] = {mode.name: mode for mode in (Head, Finetune, Scratch)}
