import logging
import pickle
import random
import subprocess
import sys

import datasets
import numpy as np
import pandas as pd
import pytest
import torch
from conftest import blobs, sentences
from PIL import Image
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from fewlabel import FewLabelClassifier, InputError


@parametrize_with_checks(
    [FewLabelClassifier(steps=30)],
    expected_failed_checks=lambda _: {"check_classifiers_classes": "it uses -1 as a class"},
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("blank", [None, -1, np.nan, "-1"])
@pytest.mark.parametrize("names", [["b", "a", "A."], [10, 2, 7], [True, False]])
def test_classes_keep_their_type_and_unlabeled_rows_are_not_scored(names, blank):
    x, given, truth = blobs([30] * len(names))
    y = [names[number] if number >= 0 else blank for number in given]
    model = FewLabelClassifier(steps=30).fit(x, y)
    assert model.classes_.tolist() == sorted(names)
    assert model.predict(x).tolist() == model.transduction_.tolist() == [names[number] for number in truth]
    assert model.score(x, y) == 1
    assert model.estimate_["low"] < model.estimate_["high"]


def test_a_pipeline_on_sparse_features_in_a_search():
    texts, topics = sentences(60)
    pipeline = make_pipeline(TfidfVectorizer(), FewLabelClassifier(steps=30))
    search = GridSearchCV(pipeline, {"fewlabelclassifier__method": ["auto", "softmatch"]}, cv=KFold(2))
    search.fit(texts, np.array([topic if row % 5 == 0 else None for row, topic in enumerate(topics)]))
    assert (search.best_score_, search.predict(texts).tolist()) == (1, topics)


def test_a_data_frame_with_categories():
    truth = np.arange(60) % 2
    frame = pd.DataFrame(
        {"size": truth + np.random.default_rng(0).normal(0, 0.1, 60), "shape": np.array(["round", "flat"])[truth]}
    )
    model = FewLabelClassifier(steps=30).fit(frame, pd.Series(truth, dtype="Int64").where(np.arange(60) < 4))
    assert (model.feature_names_in_.tolist(), model.score(frame, truth)) == (["size", "shape"], 1)


@pytest.mark.parametrize("form", ["paths", "strings", "images", "dataset"])
def test_images(photos, encoder, form):
    paths = sorted(photos.rglob("*.*"))
    x = {
        "paths": lambda: paths,
        "strings": lambda: pd.Series(map(str, paths)),
        "images": lambda: list(map(Image.open, paths)),
        "dataset": lambda: datasets.Dataset.from_dict({"image": list(map(Image.open, paths[::-1]))}).select(
            range(29, -1, -1)
        ),
    }[form]()
    y = [None if path.parent.name == "unlabeled" else path.parent.name for path in paths]
    model = pickle.loads(pickle.dumps(FewLabelClassifier(encoder=encoder, steps=30).fit(x, y)))
    assert all(label in str(path.relative_to(photos)) for label, path in zip(model.predict(x), paths, strict=True))


@pytest.mark.parametrize("form", [list, np.array, lambda texts: datasets.Dataset.from_dict({"text": texts})])
def test_texts(text_encoder, form):
    texts, topics = sentences(40)
    model = FewLabelClassifier(encoder=text_encoder, steps=30).fit(form(texts), topics[:6] + [None] * 34)
    assert pickle.loads(pickle.dumps(model)).predict(form(texts)).tolist() == topics


def test_an_unreadable_item_is_an_error(photos, encoder):
    with pytest.raises(InputError, match="absent"):
        FewLabelClassifier(encoder=encoder, steps=2).fit(
            [*photos.glob("[br]*/*"), photos / "absent.png"], [0, 0, 1, 1, -1]
        )


def test_no_global_state_changes():
    def state():
        seeds = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
        return (
            seeds,
            torch.get_num_threads(),
            torch.backends.cudnn.benchmark,
            logging.root.level,
            [*logging.root.handlers],
        )

    before, (x, given, _) = state(), blobs([20, 20])
    FewLabelClassifier(steps=5).fit(x, given).predict(x)
    assert state() == before


def test_importing_loads_nothing_heavy():
    loaded = subprocess.check_output([sys.executable, "-c", "import fewlabel, sys; print(*sys.modules)"], text=True)
    assert not {"torch", "numpy", "sklearn", "PIL", "pydantic"} & set(loaded.split())
