"""Folders, Parquet, .npz and image files, as people save them."""

import io
import json
import shutil
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image, ImageOps

from fewlabel import InputError
from fewlabel.data.images import decode
from fewlabel.data.items import Layout, Unreadable
from fewlabel.data.sources import read


def touch(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()


def encoded(image, kind="PNG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def labels_by_id(items):
    return dict(zip(items.ids, items.labels, strict=True))


def test_a_folder_labels_by_its_top_folders_and_ignores_litter():
    expected = {
        "Unlabelled/cat/c.jpg": None,
        "cat/2020/b.JPG": "cat",
        "cat/test.png": "cat",
        "cafe\u0301/é.jpg": "caf\u00e9",
        "loose.jpg": None,
        "no_label/d.jpg": None,
    }
    litter = [".DS_Store", "cat/._a.jpg", "__MACOSX/cat/a.jpg", "cat/Thumbs.db", "LICENSE.txt", ".git/x.png"]
    touch(*(f"data/{name}" for name in [*expected, *litter]))
    Path("data/cat/loop").symlink_to("..")
    Path("data/cat/gone.jpg").symlink_to("nowhere")
    items = read("data")
    assert labels_by_id(items) == expected
    assert list(items.skipped) == ["cat/gone.jpg"]


def test_split_folders_are_not_taken_for_classes():
    touch("data/train/cat/a.jpg", "data/test/cat/b.jpg")
    with pytest.raises(InputError, match="look like splits"):
        read("data")
    assert len(read("data", labeled=False)) == 2


def test_a_test_folder_inside_the_data_is_left_out():
    touch("data/cat/a.jpg", "data/check/cat/b.jpg")
    assert read("data", exclude=["data/check"]).ids == ["cat/a.jpg"]


def test_hub_shards_keep_class_names_and_count_rows_onwards():
    picture = {"bytes": encoded(Image.new("RGB", (4, 4))), "path": "a.png"}
    names = {"info": {"features": {"label": {"names": ["dog", "cat"], "_type": "ClassLabel"}}}}
    for shard, (images, labels) in enumerate([([picture] * 2, [1, -1]), ([None, picture, picture], [0, 0, None])]):
        table = pa.table({"image": images, "label": labels}, metadata={"huggingface": json.dumps(names)})
        pq.write_table(table, f"train-{shard}.parquet")
    items = read("train-*.parquet")
    assert labels_by_id(items) == {"0": "cat", "1": None, "3": "dog", "4": None}
    assert list(items.skipped) == ["2"]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([0, -1, -1], ["0", None, None]),
        ([1, -1, None], ["1", "-1", None]),
        ([2.0, float("nan"), 3.0], ["2", None, "3"]),
        (["007", "", "NA "], ["007", None, "NA"]),
    ],
)
def test_parquet_labels(labels, expected):
    pq.write_table(pa.table({"ID": ["a", "b", "c"], "size": [1, 2, 3], "Label": labels}), "t.parquet")
    items = read("t.parquet", Layout(keep_class=["NA"]))
    assert (items.ids, items.labels, items.layout.inputs) == (["a", "b", "c"], expected, ["size"])


def test_a_column_of_vectors_is_the_features_and_a_missing_one_is_skipped():
    pq.write_table(pa.table({"vector": [[1.0, 2], None, [3, 4]], "year": [1, 2, 3]}), "t.parquet")
    items = read("t.parquet")
    assert (items.content.tolist(), list(items.skipped)) == ([[1, 2], [3, 4]], ["1"])


def test_columns_are_matched_by_name():
    pq.write_table(pa.table({"b": [2], "a": [1]}), "t.parquet")
    assert read("t.parquet", Layout("features", inputs=["a", "b"])).content.tolist() == [[1, 2]]
    with pytest.raises(InputError, match="'c' is missing"):
        read("t.parquet", Layout("features", inputs=["a", "c"]))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"id": [1, 1], "x": [1, 2]}, "stands in 2 rows"),
        ({"x": [[1], [1, 2]]}, "differ in length"),
    ],
)
def test_an_ambiguous_table_is_refused(columns, message):
    pq.write_table(pa.table(columns), "t.parquet")
    with pytest.raises(InputError, match=message):
        read("t.parquet")


@pytest.mark.parametrize("saved", [lambda x: x, lambda x: x / 255, lambda x: x.transpose(0, 3, 1, 2).astype(int)])
def test_image_arrays_in_any_usual_layout_and_range(saved):
    pixels = np.random.default_rng(0).integers(0, 256, (2, 8, 9, 3), dtype=np.uint8)
    np.savez("a.npz", x=saved(pixels), y=[3, -1])
    items = read("a.npz")
    assert np.array_equal(items.content, pixels)
    assert items.labels == ["3", None]


def test_minus_one_in_an_unsigned_array_does_not_become_a_class():
    with pytest.raises(InputError, match="turns -1 into 255"):
        read((np.eye(3), np.array([0, 1, -1]).astype(np.uint8)))


def test_an_npz_is_never_unpickled():
    class Marker:
        def __reduce__(self):
            return Path.touch, (Path("unpickled"),)

    np.savez("a.npz", x=np.array([Marker()]), y=[0])
    with pytest.raises(InputError, match="not of objects"):
        read("a.npz")
    assert not Path("unpickled").exists()


def test_a_pool_keeps_distinct_ids_and_loses_its_labels():
    items = read((np.eye(2), [0, 1]))
    assert labels_by_id(items.with_pool(items)) == {"0": "0", "1": "1", "unlabeled/0": None, "unlabeled/1": None}


def test_exif_rotation_is_applied():
    upright = Image.fromarray(np.random.default_rng(0).integers(0, 256, (8, 8, 3), dtype=np.uint8))
    for orientation, stored in [(6, upright.rotate(90)), (2, ImageOps.mirror(upright))]:
        exif = Image.Exif()
        exif[0x0112] = orientation
        assert np.array_equal(decode(encoded(stored, exif=exif), 8), upright)


@pytest.mark.parametrize(
    ("image", "kind", "expected"),
    [
        (Image.new("RGBA", (5, 3), (9, 9, 9, 0)), "PNG", [255, 255, 255]),
        (Image.new("CMYK", (5, 3), (0, 255, 255, 0)), "TIFF", [255, 0, 0]),
        (Image.new("RGB", (5, 3), (0, 0, 255)).convert("P"), "GIF", [0, 0, 255]),
        (Image.new("L", (5, 3), 70), "BMP", [70, 70, 70]),
    ],
)
def test_any_color_mode_becomes_rgb(image, kind, expected):
    assert decode(encoded(image, kind), 4)[0, 0].tolist() == expected


def test_heic():
    from pillow_heif import from_pillow

    from_pillow(Image.new("RGB", (64, 48), (200, 30, 30))).save("IMG_1.HEIC", quality=95)
    assert decode(read("IMG_1.HEIC").content[0], 4)[0, 0].tolist() == pytest.approx([200, 30, 30], abs=4)


def test_what_would_swell_is_refused_before_it_is_read():
    with pytest.raises(Unreadable, match="exceeds limit"):
        decode(encoded(Image.new("1", (20_000, 20_000))), 8)
    with ZipFile("a.npz", "w", ZIP_DEFLATED, compresslevel=4) as archive, archive.open("x.npy", "w") as entry:
        for _ in range(300):
            entry.write(bytes(2**20))
    for path in ("a.npz", shutil.copy("a.npz", "a.xlsx")):
        with pytest.raises(InputError, match="would expand"):
            read(path)


def test_a_16_bit_image_keeps_its_contrast():
    deep = Image.fromarray(np.array([[0, 1000], [3000, 4000]], dtype=np.uint16))
    assert decode(encoded(deep), 2)[..., 0].tolist() == [[0, 64], [191, 255]]


def test_truncated_files_and_postscript_are_unreadable():
    image = Image.effect_noise((64, 64), 50)
    for content in (b"", encoded(image, "JPEG")[:900], encoded(image, "EPS")):
        with pytest.raises(Unreadable):
            decode(content, 8)
