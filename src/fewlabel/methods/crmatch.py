"""CRMatch (Fan et al., 2021)."""

import torch.nn.functional as F
from pydantic import NonNegativeFloat
from torch import nn

from fewlabel.methods.fixmatch import FixMatch
from fewlabel.methods.heads import turned, two_layers
from fewlabel.methods.interface import Batch, Step, Task
from fewlabel.methods.passes import joint_outputs


class CRMatch(FixMatch):
    """FixMatch, while the two views' feature maps are pushed apart, with a rotation task on images."""

    class Options(FixMatch.Options):
        distance_weight: NonNegativeFloat = 1.0
        rotation_weight: NonNegativeFloat = 1.0

    options: Options

    def setup(self, task: Task) -> None:
        super().setup(task)
        task.require("feature_map")
        self.options.joint_pass = True
        self.describe = nn.Linear(task.feature_map, task.features)
        self.rotation = two_layers(task, 4) if task.images else None
        if self.rotation:
            self.views = (*self.views, "further")

    def step(self, net: nn.Module, batch: Batch) -> Step:
        inputs = self.inputs(batch)
        if self.rotation:
            inputs["further"], turns = turned([inputs["further"]] * 4)
        outputs = joint_outputs(net, inputs)
        result = self.learn_from({view: output.logits for view, output in outputs.items()}, batch)
        assert result.weights is not None
        if outputs["weak"].feature_map.requires_grad:  # Frozen features cannot be moved.
            weak, strong = (self.describe(outputs[view].feature_map).float() for view in ("weak", "strong"))
            likeness = (result.weights["unlabeled"] * F.cosine_similarity(weak, strong).relu()).mean()
            result.losses["distance"] = self.options.distance_weight * likeness
        if self.rotation:
            logits = self.rotation(outputs["further"].features).float()
            result.losses["rotation"] = self.options.rotation_weight * F.cross_entropy(logits, turns)
        return result
