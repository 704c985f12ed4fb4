"""Tables, as spreadsheets, programs and people write them."""

import csv
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

import fewlabel
from fewlabel import InputError
from fewlabel.data.items import Layout
from fewlabel.data.sources import read
from fewlabel.data.tables.cells import numbers

CLEAN = 'id,text,label\n007,"Café, please",NA\nnull,None,\n3,"two\nlines",null\n'
KEPT = Layout(keep_class=["NA", "null"])
EXPECTED = [("007", "Café, please", "NA"), ("null", "None", None), ("3", "two lines", "null")]


def table(content, name="t.csv", layout=None, **options):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read(name, layout or KEPT, **options)


def rows(items):
    return list(zip(items.ids, items.content, items.labels, strict=True))


def labels(*cells, **options):
    return table("x;label\n" + "".join(f"{row};{cell}\n" for row, cell in enumerate(cells)), **options)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace("é;", "é,"),
        "sep=;\n" + CLEAN.replace(",", ";").replace("é;", "é,"),
        CLEAN.replace(",", "\t").replace("é\t", "é,").replace('"Café, please"', "Café, please"),
        "My texts\n\nExported on,Monday\n" + CLEAN + "\n,,\n",
        CLEAN.replace("id,text,label", " ID , Text ,LABEL"),
        CLEAN.replace("None,\n", "None\n\nid,text,label\n"),
        CLEAN.replace("é", "e\u0301"),
        ',id,text,label\n0,007,"Café, please",NA\n1,null,None,\n2,3,"two\nlines",null\n',
    ],
)
def test_a_saved_or_typed_table_reads_like_a_clean_one(content):
    assert rows(table(content)) == EXPECTED


def test_json_lines_xlsx_and_arrow():
    records = [dict(zip(("id", "text", "label"), row, strict=True)) for row in EXPECTED]
    assert rows(table("\n\n".join(map(json.dumps, records)).replace('"id": "3"', '"ID": 3'), "t.jsonl")) == EXPECTED
    assert rows(table(json.dumps(records), "t.json")) == rows(read(pa.Table.from_pylist(records), KEPT)) == EXPECTED
    book = Workbook()
    book.active.append(["Some notes"])
    sheet = book.create_sheet("Data")
    for row in (["A title"], [], ["Id", "Text", "Label"], *EXPECTED[:2], [3, "two\nlines", "null"]):
        sheet.append(row)
    book.save("t.xlsx")
    assert rows(read("t.xlsx", KEPT)) == EXPECTED
    book.copy_worksheet(sheet)
    book.save("t.xlsx")
    with pytest.raises(InputError, match="--sheet"):
        read("t.xlsx")
    assert rows(read("t.xlsx", Layout(sheet="data", keep_class=KEPT.keep_class))) == EXPECTED


@given(st.lists(st.text("ab ,;|\t\n\"'é", min_size=1).filter(str.strip), min_size=1), st.sampled_from(",;\t"))
def test_any_texts_survive_any_delimiter(texts, delimiter):
    with Path("t.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows([["text", "label"], *([text, "x"] for text in texts)])
    assert read("t.csv").content == [" ".join(text.split()) for text in texts]


@given(
    st.binary(max_size=60) | st.text('a1,;"\n{}[]:<>/', max_size=40).map(str.encode),
    st.sampled_from(["csv", "jsonl", "xlsx", "xml"]),
)
def test_any_bytes_are_items_or_a_clear_refusal(content, suffix):
    try:
        items = table(content, f"t.{suffix}")
        assert len(items) + len(items.skipped)
    except InputError as error:
        assert "\n" not in str(error)


def test_quotes_in_an_unquoted_tsv_are_characters():
    assert table('text\tlabel\n"Hi" he said\ta\n5" nails\tb\n', "t.tsv").content == ['"Hi" he said', '5" nails']


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text,label\nfine,a\nwell, well,b\n", "Line 3 .* more cells"),
        ('text,label\nfine,a\n"open,b\nmore,c\n', "line 3 has a quote"),
        ("x,X,label\n1,2,a\n", "2 columns named 'x'"),
        ("size,label\n1,a\n2,a\n3,a\n4,a\n12 kg,b\n", "id '4' has '12 kg'"),
        ("day,label\n01/02/2024,a\n03/04/2024,b\n", "day or its month first"),
        ("id,label\na1,x\na2,y\n", "no column of texts"),
        ("this is the first text\nand this is the second\n", "may be a text and not a header"),
        ("0.5,1.5\n2.5,3.5\n", "Put a header row"),
        ("x,label\n1,-1\n2,0\n3,1\n", "may be a class or mean no label"),
        ("text,label\n", "Found no items"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_cause(content, message):
    with pytest.raises(InputError, match=message):
        table(content)


@given(st.lists(st.integers(-(10**8), 10**8), min_size=1), st.sampled_from(["", ",", " ", "'"]), st.booleans())
def test_numbers_in_either_convention(cents, group, comma):
    cells = [f"{value / 100:,.2f}".replace(",", group) for value in cents]
    cells = [cell.translate(str.maketrans(",.", ".,")) if comma else cell for cell in cells]
    values, odd = numbers(pa.chunked_array([cells]), ".")
    assert (values.tolist(), len(odd)) == ([value / 100 for value in cents], 0)


def test_mixed_columns_are_encoded_alike_in_later_files():
    items = table("size;zip;day;region;label\n1,5;01;1970-01-02;NA;a\nn/a;02;1970-01-03;eu;b\n1.200;01;1970-01-04;;\n")
    # The day, three regions, the size, its gap and two codes.
    assert np.nan_to_num(items.content).tolist()[1:] == [[2, 0, 1, 0, 0, 1, 0, 1], [3, 1, 0, 0, 1200, 0, 1, 0]]
    later = table("Region,day,zip,size,extra\nEU,1970-01-09,99,$2.5,x\n", layout=items.layout)
    assert later.content.tolist() == [[8, 0, 1, 0, 2.5, 0, 0, 0]]


def test_dates_keep_their_format_and_a_total_is_no_item():
    items = table("day,rooms,n,label\n13/01/1970 6:00 PM,1,#DIV/0!,a\n02/01/1970,3+,5,b\nTotal,,5,\n")
    assert (items.content[:, 0].tolist(), list(items.layout.categories)) == ([12.75, 1], ["rooms"])
    for day in ("01/02/1970", "1 February 1970"):
        assert table(f"day,rooms,n\n{day},1,1\n", layout=items.layout).content[0, 0] == 31


def test_columns_that_name_rows_are_no_features():
    lines = [f"{row},Ann Lee {row},{row % 7},{row % 3},{'mf'[row % 2]},{row % 2}" for row in range(30)]
    items = table("\n".join(["PassengerId,Name,Age,Fare,Sex,Survived", *lines]), layout=Layout(label_column="survived"))
    assert (items.layout.inputs, items.classes) == (["Age", "Fare", "Sex"], ["0", "1"])
    assert "Not used: 'PassengerId', 'Name'" in items.notes[0]


def test_a_full_category_column_is_a_feature_if_the_labels_are_elsewhere():
    content = "category,x,true_label,churn\na,1,y,y\nb,2,n,\na,3,n,\n"
    with pytest.raises(InputError, match="may be 'category' or 'churn'"):
        table(content)
    assert table(content, layout=Layout(label_column="churn")).layout.inputs == ["category", "x"]
    Path("labels.csv").write_text("id,gone\n1,n\n")
    items = table("category,x\na,1\nb,2\n", layout=Layout(label_column="gone"), label_files="labels.csv")
    assert (items.layout.inputs, items.labels) == (["category", "x"], [None, "n"])


def test_a_later_text_that_ends_like_a_file_stays_a_text():
    assert table("text\nsee notes.txt\n", layout=table(CLEAN, "t.txt").layout).content == ["see notes.txt"]


def test_a_table_of_paths_starts_from_its_own_folder():
    Path("set").mkdir()
    items = table("photo,breed\nimages\\a.JPG,pug\nb.png,\n", "set/t.csv")
    assert (items.kind, items.content, items.labels) == (
        "images",
        [Path("set/images/a.JPG"), Path("set/b.png")],
        ["pug", None],
    )


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["Cat", "cat", "cat ", "DOG"], ["cat", "cat", "cat", "DOG"]),
        (["a", "A"], ["a", "A"]),
        (["cat", "cat.", "cat\0", "\uff43at"], ["cat"] * 4),
        (["1.0", "1", "007", "7", "1.10"], ["1", "1", "007", "7", "1.10"]),
        (["-1", "+1", "1", "-1", "-1", "-1"], ["-1", "1", "1", "-1", "-1", "-1"]),
        (["-1", "0", "1", ""], ["-1", "0", "1", None]),
        (["-1", "-1", "-1", "0", "1"], [None, None, None, "0", "1"]),
        (["Sci/Tech", "tench, Tinca", "['cat']", "[]"], ["Sci/Tech", "tench, Tinca", "cat", None]),
    ],
)
def test_classes(cells, expected):
    assert labels(*cells).labels == expected


def test_a_test_set_takes_the_models_spelling_and_its_meaning_of_minus_one():
    assert labels("CAT", "-1", "-1", "-1", classes=["-1", "Cat"]).labels == ["Cat", "-1", "-1", "-1"]


@pytest.mark.parametrize("several", ["cat,dog", "Cat | bird", "cat/dog", "['ant', 'bee']", "['ant' 'bee']"])
def test_several_labels_are_refused_by_row(several):
    items = labels("cat", several, "dog")
    assert (items.labels, items.label_problems) == (
        ["cat", None, "dog"],
        (("1", several, "several labels on one item"),),
    )


def test_a_model_of_mixed_columns_with_gaps_learns_and_reloads():
    rng = np.random.default_rng(0)
    truth = np.arange(300) % 2
    sizes = np.where(rng.random(300) < 0.1, np.nan, 1000 * (truth + rng.normal(0, 0.2, 300)))
    columns = {
        "size": pa.array(sizes, from_pandas=True),
        "shape": np.where(truth ^ (rng.random(300) < 0.1), "round", "flat"),
        "day": rng.choice(["mon", "tue", "wed"], 300),
    }
    run = fewlabel.fit(pa.table(columns | {"label": [*truth[:8], *[None] * 292]}), "run", steps=200)
    assert (np.array(run.table["label"], dtype=int) == truth).mean() > 0.9
    assert fewlabel.load("run").predict(pa.table(dict(reversed(columns.items())))) == run.table["label"]
