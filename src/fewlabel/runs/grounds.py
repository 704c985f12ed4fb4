"""What a model goes by, in a user's words."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

NAMES = {
    "meaning": "meaning",
    "words": "words",
    "middle": "style",
    "late": "style",
    **dict.fromkeys(("texture", "parts", "variety"), "texture"),
    **dict.fromkeys(("rarity", "rarest"), "rare regions"),
    "columns": "the other columns",
    "caption": "the text beside each file",
}


def grounds(metrics: Mapping[str, Any]) -> str | None:
    shares: dict[str, float] = defaultdict(float)
    trees = metrics.get("trees", 0)
    for aspect, weight in metrics.get("aspects", {}).items():
        shares[NAMES[aspect.partition("_")[0]]] += weight * (1 - trees)
    if shares and trees:
        shares[NAMES["columns"]] += trees
    parts = [f"{name} ({shares[name]:.0%})" for name in sorted(shares, key=lambda name: -shares[name])]
    return f"Going by your labels, the model looks at {', '.join(parts)}." if len(parts) > 1 else None
