"""A preset's name is `PROBLEMS[-STUDY][-RECIPE]`: the table's columns, its rows, and how each cell is trained."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

from fewlabel.bench.splits import Balanced, LongTailed
from fewlabel.common.errors import InputError


@dataclass(frozen=True)
class Problem:
    dataset: str
    split: Balanced | LongTailed
    published: Mapping[str, Any] = field(default_factory=dict)
    """What the published recipe changes for this problem."""
    limit: int | None = None
    """Use at most this many training items."""


def _pixels(mean: Sequence[float], std: Sequence[float], top: int = 1) -> dict[str, Any]:
    return {"pixel_mean": [value / top for value in mean], "pixel_std": [value / top for value in std]}


_CIFAR10 = _pixels((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
_CIFAR100 = _pixels((129.3, 124.1, 112.4), (68.2, 65.4, 70.4), 255)
_SVHN = _pixels((0.438, 0.444, 0.473), (0.1751, 0.1771, 0.1744))
_STL10 = _pixels((112.4, 109.1, 98.6), (68.4, 66.6, 68.5), 255)
_LONG_TAILED = {"steps": 2**18, "unlabeled_batch": 128}
_BALANCED: dict[str, tuple[int, dict[str, Any]]] = {
    "cifar10": (10, _CIFAR10),
    "cifar100": (100, _CIFAR100 | {"weight_decay": 1e-3, "mixmatch": {"unlabeled_weight": 150}}),
    "svhn": (10, _SVHN | {"cgmatch": {"threshold_clamp": (0.9, 0.95)}}),
    "stl10": (10, _STL10 | {"model": "wrn-var-37-2", "comatch": {"similarity_weight": 5}}),
    "eurosat": (10, {}),
    "fashion": (10, {}),
}
HEAD_LIMIT = 5000

PROBLEMS = {
    **{
        f"{dataset}-{classes * count}": Problem(dataset, Balanced(count), published)
        for dataset, (classes, published) in _BALANCED.items()
        for count in (4, 10, 25)
    },
    **{
        f"cifar10-lt-{ratio}": Problem("cifar10", LongTailed(1500, 3000, ratio), _CIFAR10 | _LONG_TAILED)
        for ratio in (50, 100, 150)
    },
    **{
        f"cifar100-lt-{ratio}": Problem("cifar100", LongTailed(150, 300, ratio), _CIFAR100 | _LONG_TAILED)
        for ratio in (20, 50, 100)
    },
    "cifar10-lt-small": Problem("cifar10", LongTailed(20, 480, 20), _CIFAR10 | _LONG_TAILED, HEAD_LIMIT),
}


def _problems(*prefixes: str, long_tailed: bool = False) -> list[str]:
    return [
        name
        for name, problem in PROBLEMS.items()
        if problem.dataset in prefixes and isinstance(problem.split, LongTailed) == long_tailed and not problem.limit
    ]


GROUPS = {
    **{dataset: _problems(dataset) for dataset in _BALANCED},
    **{f"{dataset}-lt": _problems(dataset, long_tailed=True) for dataset in ("cifar10", "cifar100")},
    "classic": _problems("cifar10", "cifar100", "svhn", "stl10"),
    "long-tailed": _problems("cifar10", "cifar100", long_tailed=True),
    "sampler": ["cifar10-40", "cifar100-400", "eurosat-40", "cifar10-lt-small"],
}

_FROM_THE_TOP = "fixed_mean=1 fixed_std=0.3 n_sigma=1"
STUDIES: dict[str, list[str]] = {
    "": [
        *("supervised", "pseudolabel", "meanteacher", "mixmatch", "remixmatch", "fixmatch", "flexmatch"),
        *("freematch", "fullflex", "softmatch", "cgmatch"),
    ],
    "thresholds": [
        "cgmatch",
        *(f"cgmatch thresholds={rule}" for rule in ("self-adaptive", "fixmatch", "flexmatch", "softmatch")),
    ],
    "count-gap": [
        f"cgmatch{alignment}{selection}"
        for alignment in ("", " align=none")
        for selection in ("", " ambiguous_weight=0", " gap_filter=false")
    ],
    "weighting": [
        *(f"softmatch weighting={shape}" for shape in ("linear", "quadratic")),
        *(f"softmatch weighting={shape} {_FROM_THE_TOP}" for shape in ("laplacian", "gaussian")),
        "softmatch",
    ],
    "estimates": [
        "softmatch fixed_mean=0.95 fixed_std=0.1 n_sigma=1",
        "softmatch fixed_mean=0.95",
        "softmatch fixed_std=0.1 n_sigma=1",
        "softmatch",
    ],
    "alignment": ["softmatch", *(f"softmatch align={target}" for target in ("none", "prior", "labeled", "pool"))],
}

# Settings apply to each method that has them. An entry named after a method is for that method alone.
AS_IN_THE_PAPERS: dict[str, Any] = {
    "align": "uniform",
    "n_sigma": 2,
    "steering": 0,
    "auto": {"align": "pool"},
    "remixmatch": {"align": "prior"},
    "adamatch": {"align": "labeled"},
    "freematch": {"fairness_weight": 0.001, "clip": 0.95},
}
"""Where our defaults differ from a method's own definition."""
PUBLISHED: dict[str, Any] = {
    **{"model": "wrn-28-2", "steps": 2**20, "labeled_batch": 64, "unlabeled_batch": 448, "precision": "float32"},
    **{"optimizer": "sgd", "learning_rate": 0.03, "weight_decay": 5e-4, "schedule": "cosine", "shift": 1 / 8},
    **{"batchnorm_momentum": 0.999, "average_batchnorm": False, "joint_pass": True, "probe": 1e-6},
    **{
        method: {"unlabeled_batch": 64}
        for method in ("pseudolabel", "pimodel", "meanteacher", "vat", "mixmatch", "remixmatch")
    },
}
FULL_LENGTH: dict[str, Any] = {"weight_momentum": 0.999, "momentum": 0.999, "warmup_passes": 1000, "window": 1000}
"""The rest of the published recipe. In a shortened run these scale with its length."""
RECIPES = {
    "": ("scratch", "the published recipe: days on a GPU for each run"),
    "short": ("scratch", "from scratch with the defaults of fit: minutes on a CPU"),
    "head": ("head", f"on the embeddings of up to {HEAD_LIMIT:,} items: seconds on a CPU, once they are cached"),
}
YARDSTICKS = {
    "yardstick": "auto beside other libraries, with skewed pools, foreign items, wrong labels and more",
    "yardstick-ablation": "auto without each of its parts",
}


@dataclass(frozen=True)
class Preset:
    problems: list[str]
    rows: list[str]
    recipe: str

    @property
    def train(self) -> str:
        return RECIPES[self.recipe][0]

    def limit(self, problem: str) -> int | None:
        balanced = isinstance(PROBLEMS[problem].split, Balanced)
        return HEAD_LIMIT if balanced and self.train == "head" else PROBLEMS[problem].limit

    def settings(self, problem: str, method: str, *, shortened: bool) -> dict[str, Any]:
        layers: list[Mapping[str, Any]] = [AS_IN_THE_PAPERS]
        if not self.recipe:
            layers += [PUBLISHED, {} if shortened else FULL_LENGTH, PROBLEMS[problem].published]
        general = {key: value for layer in layers for key, value in layer.items() if not isinstance(value, dict)}
        return general | {key: value for layer in layers for key, value in layer.get(method, {}).items()}


def find(name: str) -> Preset:
    presets = {
        "-".join(filter(None, (columns, study, recipe))): Preset(problems, rows, recipe)
        for columns, problems in ({problem: [problem] for problem in PROBLEMS} | GROUPS).items()
        for study, rows in STUDIES.items()
        for recipe in RECIPES
    }
    if name.lower() not in presets:
        guess = "".join(
            f" Did you mean {close}?" for close in get_close_matches(name.lower(), [*presets, *YARDSTICKS], n=1)
        )
        raise InputError(f"Unknown preset {name!r}.{guess} Run fewlabel bench to list them.")
    return presets[name.lower()]


def describe() -> Iterator[str]:
    yield "A preset is PROBLEMS[-STUDY][-RECIPE], such as cifar10-40, classic-thresholds or sampler-weighting-head."
    yield "\nPROBLEMS, the columns: one problem, or a group. A number is the labels in all, or after lt the imbalance."
    yield from (f"  {name:<12} {' '.join(problems)}" for name, problems in GROUPS.items())
    yield "\nSTUDY, the rows. --methods replaces them, and --methods all runs every method."
    yield from (f"  {name or '(none)':<12} {', '.join(rows)}" for name, rows in STUDIES.items())
    yield "\nRECIPE"
    yield from (f"  {name or '(none)':<12} {meaning}" for name, (_, meaning) in RECIPES.items())
    yield "\nTwo presets stand apart:"
    yield from (f"  {name:<19} {meaning}" for name, meaning in YARDSTICKS.items())
