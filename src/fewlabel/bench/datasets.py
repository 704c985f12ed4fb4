"""The benchmark data sets, from a folder or a download. No format that needs unpickling is read."""

import gzip
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fewlabel.common.errors import InputError, first_line
from fewlabel.data.arrays import from_arrays
from fewlabel.data.cache import cache_folder
from fewlabel.data.items import Items
from fewlabel.data.sources import read

TrainAndTest = tuple[Items, Items]


def _cifar(folder: Path, train: str, test: str, label_bytes: int) -> TrainAndTest:
    def split(pattern: str) -> Items:
        files = [np.fromfile(file, np.uint8) for file in sorted(folder.glob(pattern))]
        rows = np.concatenate(files).reshape(-1, label_bytes + 3072)
        return from_arrays(rows[:, label_bytes:].reshape(-1, 3, 32, 32), rows[:, label_bytes - 1].astype(int))

    return split(train), split(test)


def _svhn(folder: Path) -> TrainAndTest:
    from scipy.io import loadmat

    def split(*names: str) -> Items:
        parts = [loadmat(folder / f"{name}_32x32.mat") for name in names]
        x = np.concatenate([part["X"].transpose(3, 0, 1, 2) for part in parts])
        return from_arrays(x, np.concatenate([part["y"] for part in parts]).astype(int) % 10)  # 10 is the digit 0.

    return split("train", "extra") if (folder / "extra_32x32.mat").exists() else split("train"), split("test")


def _stl10(folder: Path) -> TrainAndTest:
    def split(name: str) -> Items:
        x = np.fromfile(folder / f"{name}_X.bin", np.uint8).reshape(-1, 3, 96, 96).transpose(0, 3, 2, 1)
        y = None if name == "unlabeled" else np.fromfile(folder / f"{name}_y.bin", np.uint8).astype(int) - 1
        return from_arrays(x, y)

    return split("train").with_pool(split("unlabeled")), split("test")


def _fashion(folder: Path) -> TrainAndTest:
    def values(name: str, header: int) -> np.ndarray:
        return np.frombuffer(gzip.decompress((folder / f"{name}-ubyte.gz").read_bytes()), np.uint8, offset=header)

    def split(name: str) -> Items:
        images, labels = values(f"{name}-images-idx3", 16), values(f"{name}-labels-idx1", 8)
        return from_arrays(images.reshape(-1, 28, 28), labels.astype(int))

    return split("train"), split("t10k")


def _eurosat(folder: Path) -> TrainAndTest:
    """It is published without a split, so a fixed fifth becomes the test set."""
    items = read(folder)
    order = np.random.RandomState(0).permutation(len(items)).tolist()
    return items.take(order[len(items) // 5 :]), items.take(order[: len(items) // 5])


@dataclass(frozen=True)
class Dataset:
    sizes: tuple[int, int]
    """The number of training and test items in the whole of it."""
    marker: str
    """An entry by which the folder of its published form is known."""
    reader: Callable[[Path], TrainAndTest]
    downloads: dict[str, str]
    """Addresses and their MD5 sums."""


_TORONTO, _STANFORD = "https://www.cs.toronto.edu/~kriz", "http://ufldl.stanford.edu/housenumbers"
_ZALANDO = "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com"
_TORCHGEO = "https://huggingface.co/datasets/torchgeo/eurosat/resolve/c877bcd43f099cd0196738f714544e355477f3fd"
DATASETS = {
    "cifar10": Dataset(
        (50_000, 10_000),
        "test_batch.bin",
        lambda folder: _cifar(folder, "data_batch_?.bin", "test_batch.bin", label_bytes=1),
        {f"{_TORONTO}/cifar-10-binary.tar.gz": "c32a1d4ab5d03f1284b67883e8d87530"},
    ),
    "cifar100": Dataset(
        (50_000, 10_000),
        "test.bin",
        lambda folder: _cifar(folder, "train.bin", "test.bin", label_bytes=2),
        {f"{_TORONTO}/cifar-100-binary.tar.gz": "03b5dce01913d631647c71ecec9e9cb8"},
    ),
    "svhn": Dataset(
        (604_388, 26_032),
        "test_32x32.mat",
        _svhn,
        {
            f"{_STANFORD}/train_32x32.mat": "e26dedcc434d2e4c54c9b2d4a06d8373",
            f"{_STANFORD}/extra_32x32.mat": "a93ce644f1a588dc4d68dda5feec44a7",
            f"{_STANFORD}/test_32x32.mat": "eb5a983be6a315427106f1b164d9cef3",
        },
    ),
    "stl10": Dataset(
        (105_000, 8_000),
        "test_X.bin",
        _stl10,
        {"http://ai.stanford.edu/~acoates/stl10/stl10_binary.tar.gz": "91f7769df0f17e558f3565bffb0c7dfb"},
    ),
    "eurosat": Dataset(
        (21_600, 5_400), "AnnualCrop", _eurosat, {f"{_TORCHGEO}/EuroSAT.zip": "c8fa014336c82ac7804f0398fcb19387"}
    ),
    "fashion": Dataset(
        (60_000, 10_000),
        "t10k-labels-idx1-ubyte.gz",
        _fashion,
        {
            f"{_ZALANDO}/train-images-idx3-ubyte.gz": "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            f"{_ZALANDO}/train-labels-idx1-ubyte.gz": "25c81989df183df01b3e8a0aad5dffbe",
            f"{_ZALANDO}/t10k-images-idx3-ubyte.gz": "bef4ecab320f06d8554ea6380940ec79",
            f"{_ZALANDO}/t10k-labels-idx1-ubyte.gz": "bb300cfdad3c16e7a12a480ee83cd310",
        },
    ),
}


def locate(name: str, data: Path | None, *, alone: bool) -> Callable[[], TrainAndTest]:
    """A function that reads the data set. Unless it is `alone` in the preset, shards need a folder named for it."""
    root = data.expanduser() if data else _download(name)
    if not root.is_dir():
        raise InputError(f"{root} is not a folder. Give --data the folder that holds the training and test data.")
    named = [path for path in sorted(root.iterdir()) if path.is_dir() and re.match(f"{name}($|[-_])", path.name, re.I)]
    for folder in [*named, *([root] if alone else [])]:
        for suffix in ("*.parquet", "*.npz", "*.csv", ""):
            if any(folder.glob(f"train{suffix}")) and any(folder.glob(f"test{suffix}")):
                return lambda: _plain_split(folder, suffix)
    dataset = DATASETS[name]
    for depth in range(3):
        for marker in root.glob("*/" * depth + dataset.marker):
            return lambda: _published(dataset, marker.parent)
    raise InputError(
        f"Found no {name} in {root}. Give train* and test* Parquet or .npz files{'' if alone else f' in {name}/'}, "
        f"or its published files, such as {dataset.marker}. Pickled files are never loaded."
    )


def _plain_split(folder: Path, suffix: str) -> TrainAndTest:
    pool = folder / f"unlabeled{suffix}" if any(folder.glob(f"unlabeled{suffix}")) else None
    train = read(folder / f"train{suffix}", pool=pool)
    return train, read(folder / f"test{suffix}", train.layout, classes=train.classes)


def _published(dataset: Dataset, folder: Path) -> TrainAndTest:
    from scipy.io.matlab import MatReadError

    try:
        return dataset.reader(folder)
    except (OSError, ValueError, EOFError, KeyError, MatReadError) as error:
        raise InputError(f"Cannot read the data in {folder}: {first_line(error)}. Fetch it again.") from None


def _download(name: str) -> Path:
    folder = cache_folder() / "datasets" / name
    if not (complete := folder / ".complete").exists():
        from torchvision.datasets.utils import download_and_extract_archive, download_url

        for url, md5 in DATASETS[name].downloads.items():
            fetch = download_and_extract_archive if url.endswith((".tar.gz", ".zip")) else download_url
            try:
                fetch(url, folder, md5=md5)
            except (OSError, RuntimeError) as error:
                raise InputError(f"Cannot download {url}: {first_line(error)}. Give the data with --data.") from None
        complete.touch()
    return folder
