"""How much smaller a head's logits are for new items than for those that it was trained on."""

import torch
from torch import Tensor

from fewlabel.methods.auto.ridge import temperature

PENALTIES = torch.tensor([0.01, 0.03, 0.1, 0.3, 1, 3, 10])
MOST_ITEMS, MOST_PER_CLASS = 6000, 150
"""With more, the head cannot learn single items by heart."""


def shrinkage(features: Tensor, logits: Tensor, targets: Tensor, known: int, accuracy: float) -> float:
    """From the ridge regression that is most like the head, since that can leave out each item.

    All have a row for each item of the training, and the first `known` are labeled.
    """
    if len(features) > min(MOST_ITEMS, MOST_PER_CLASS * logits.shape[1]):
        return 1.0
    is_wide = len(features) < features.shape[1]
    values, vectors = torch.linalg.eigh(features @ features.T if is_wide else features.T @ features)
    values = values.clamp(min=1e-6)
    axes = vectors if is_wide else features @ (vectors / values.sqrt())
    targets, logits = (part - part.mean(1, keepdim=True) for part in (targets, logits))
    along, kept = axes.T @ targets, values / (values + PENALTIES[:, None])
    fits = [axes[known:] @ (share[:, None] * along) for share in kept]
    best = int(torch.stack([(fit * logits[known:]).sum() / fit.norm() for fit in fits]).nan_to_num().argmax())
    leverage = (axes[known:].square() @ kept[best])[:, None]
    left_out = (fits[best] - leverage * targets[known:]) / (1 - leverage)
    seen, new = (temperature(10 * scores, accuracy) for scores in (fits[best], left_out))
    return min(max(new / seen, 0.2), 1)
