"""Long texts, and other languages."""

import pytest
import torch
import torch.nn.functional as F
from conftest import sentences
from hypothesis import given
from hypothesis import strategies as st

import fewlabel
from fewlabel.common.config import Pretrained
from fewlabel.common.progress import Reporter
from fewlabel.data.items import Layout
from fewlabel.data.objects import read_list
from fewlabel.models.aspects import TextAspects
from fewlabel.models.encoders.folder import Encoder
from fewlabel.models.encoders.texts import Tokens, padded
from fewlabel.models.kinds import find_adapter
from fewlabel.models.kinds.texts import LARGE_MULTILINGUAL, MULTILINGUAL, Texts

ENGLISH = ["My card has not arrived", "refund please", "ok", "iPhone 12 64GB", "The hotel room was far too small"]
GERMAN = ["Wo ist meine Karte", "Konto sperren", "Passwort vergessen", "Die Rechnung ist falsch"]


@given(st.lists(st.integers(0, 130), min_size=1, max_size=4))
def test_windows_hold_every_token_once_between_the_marks(text_encoder, lengths):
    texts = [torch.cat([torch.tensor([0]), 2 + torch.arange(count), torch.tensor([1])]).numpy() for count in lengths]
    windows, used = TextAspects(None, None, Tokens(Encoder.find(text_encoder)))._windows(padded(texts))
    assert windows.shape[2] <= 32
    for text, its, chosen in zip(texts, windows, used, strict=True):
        pieces = [window[window >= 0].tolist() for window in its[chosen[:, 0]]]
        assert all((piece[0], piece[-1]) == (0, 1) for piece in pieces)
        assert [token for piece in pieces for token in piece[1:-1]] == text[1:-1].tolist()


def test_a_long_text_is_the_mean_of_its_pieces_whatever_its_batch(text_encoder):
    pieces = ["cat dog " * 12, "soup bread " * 12, "fork paw " * 12]
    items = read_list([*pieces, "".join(pieces)], Layout())
    vectors = find_adapter(items, Pretrained(encoder=text_encoder, encoder_precision="float32")).vectors(
        items, Reporter()
    )[1]
    torch.testing.assert_close(vectors[3], F.normalize(vectors[:3].sum(0), dim=0), atol=1e-5, rtol=0)


def test_what_stands_late_in_a_text_counts(text_encoder):
    texts, topics = sentences(40)
    data = ["cat soup " * 20 + " ".join([text] * 4) for text in texts], topics[:6] + [None] * 34
    assert fewlabel.fit(data, "run", encoder=text_encoder).table["label"] == topics
    assert fewlabel.load("run").predict(data[0]) == topics
    assert len(set(fewlabel.fit(data, encoder=text_encoder, text_windows=1).table["label"])) == 1


@pytest.mark.parametrize(
    ("texts", "large", "expected", "reason"),
    [
        (ENGLISH, False, Texts.default_encoder, "look English"),
        (ENGLISH * 9 + GERMAN[:1], True, Texts.large_encoder, "look English"),
        (GERMAN, False, MULTILINGUAL, "(de)"),
        (ENGLISH + GERMAN, True, LARGE_MULTILINGUAL, "not English"),
        (["这本书很好看", "水果不新鲜"], False, MULTILINGUAL, "100%"),
    ],
)
def test_the_texts_choose_their_encoder(texts, large, expected, reason):
    name, note = Texts.choose_encoder(read_list(texts, Layout()), large=large)
    assert (name, name in note, reason in note) == (expected, True, True)
