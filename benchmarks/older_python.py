"""A copy of the project that Python 3.12 can run, for a GPU machine whose Python cannot be changed.

python benchmarks/older_python.py COPY && cd COPY && PYTHONPATH=src python benchmarks/gpu.py CIFAR10_FOLDER
"""

import re
import shutil
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def rewritten(source):
    source = re.sub(r"(?m)^( *except) ([\w.]+(?:, [\w.]+)+):", r"\1 (\2):", source)
    return "from __future__ import annotations\n" + re.sub(r", strict=(True|False)\)", ")", source)


if __name__ == "__main__":
    copy = Path(sys.argv[1])
    for folder in ("src", "tests", "benchmarks"):
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for path in copy.rglob("*.py"):
        path.write_text(rewritten(path.read_text(encoding="utf-8")), encoding="utf-8")
