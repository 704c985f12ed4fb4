"""Encoders against their own libraries, their download, and texts that they cannot read."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import soundfile
import torch
import torch.nn.functional as F
import transformers
from conftest import read_csv, sentences
from huggingface_hub import constants, snapshot_download
from PIL import Image
from safetensors.torch import load_file
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from sklearn.datasets import load_sample_images
from tokenizers import Tokenizer, models, pre_tokenizers

import fewlabel
from fewlabel import InputError
from fewlabel.common import sheets
from fewlabel.common.config import Pretrained
from fewlabel.common.progress import Reporter
from fewlabel.data.items import Items, Layout
from fewlabel.models.encoders.folder import BASIC_FILES, Encoder
from fewlabel.models.encoders.texts import Tokens
from fewlabel.models.kinds import ADAPTERS, find_adapter
from fewlabel.models.kinds.texts import ILLEGIBLE, MULTILINGUAL

SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
DECODER = SIZES | {"num_key_value_heads": 1, "head_dim": 8}
TEXTS = ["cat dog", "soup bread CHEESE salad oven", "paw", "fork puppy " * 40]
PROMPT = {"prompts": {"topic": "oven leash ", "other": "cat "}, "default_prompt_name": "topic"}
CHINESE = ["这本书很好看", "酒店的房间太小了", "水果不新鲜"]


def items_of(kind, content):
    return Items([str(row) for row in range(len(content))], [None] * len(content), list(content), Layout(kind))


def adapter_of(kind, encoder):
    """It cuts a long text, as the libraries do."""
    settings = {"device": "cpu", "encoder_precision": "float32", "text_windows": 1 if kind == "texts" else None}
    return find_adapter(items_of(kind, []), Pretrained(encoder=str(encoder), **settings))


def embedded(kind, encoder, content):
    return adapter_of(kind, encoder).vectors(items_of(kind, content), Reporter())[1]


def assert_close(ours, theirs):
    torch.testing.assert_close(ours, theirs, atol=2e-5, rtol=1e-4)


def assert_as_sentence_transformers(folder, texts=TEXTS):
    theirs = SentenceTransformer(str(folder), device="cpu").encode(texts, convert_to_tensor=True)
    assert_close(embedded("texts", folder, texts), F.normalize(theirs))


def edit(path, change):
    content = json.loads(Path(path).read_text())
    Path(path).write_text(json.dumps(change(content) if callable(change) else content | change))


def labeled_texts(count=20):
    texts, topics = sentences(count)
    return texts, topics[:4] + [None] * (count - 4)


@pytest.fixture
def transformer(text_encoder):
    """Saves a tiny text model of some family, with its tokenizer."""

    def save(family="bert", sizes=SIZES, auto=transformers.AutoModel):
        config = transformers.AutoConfig.for_model(family, vocab_size=16, pad_token_id=15, **sizes)
        auto.from_config(config).save_pretrained("base")
        special = {"cls_token": "<", "sep_token": ">", "unk_token": "?", "pad_token": "_", "model_max_length": 32}
        tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=f"{text_encoder}/tokenizer.json", **special)
        tokenizer.save_pretrained("base")
        return "base"

    return save


@pytest.fixture
def sentence_model(transformer):
    """Saves a model of sentence-transformers with these modules after its transformer."""

    def save(*later, family=(), **options):
        SentenceTransformer(modules=[modules.Transformer(transformer(*family)), *later], device="cpu", **options).save(
            "encoder", create_model_card=False
        )
        return Path("encoder")

    return save


@pytest.mark.parametrize("mode", [*modules.Pooling.POOLING_MODES, ("lasttoken", "mean_sqrt_len_tokens", "cls")])
@pytest.mark.parametrize("pools_prompt", [True, False])
def test_every_pooling_with_a_prompt(sentence_model, mode, pools_prompt):
    pooling = modules.Pooling(16, mode, include_prompt=pools_prompt)
    assert_as_sentence_transformers(
        sentence_model(pooling, modules.Dense(pooling.pooling_output_dimension, 8), **PROMPT)
    )


def test_the_older_form_of_the_settings(sentence_model):
    folder = sentence_model(modules.Pooling(16))
    flags = {f"pooling_mode_{name}": True for name in ("lasttoken", "mean_tokens", "max_tokens")}
    edit(folder / "1_Pooling/config.json", lambda _: {"word_embedding_dimension": 16, **flags})
    edit(folder / "sentence_bert_config.json", lambda _: {"max_seq_length": 9, "do_lower_case": True})
    (folder / "sentence_bert_config.json").rename(folder / "sentence_roberta_config.json")
    assert_as_sentence_transformers(folder)


def test_layers_after_the_pooling(sentence_model):
    later = [
        modules.Dense(16, 12, bias=False, activation_function=torch.nn.GELU(), use_residual=True),
        modules.Normalize(),
        modules.Dense(12, 12, activation_function=None, use_residual=True),
        modules.Dropout(0.5),
        norm := modules.LayerNorm(12),
    ]
    torch.nn.init.normal_(norm.norm.bias)
    assert_as_sentence_transformers(sentence_model(modules.Pooling(16), *later, truncate_dim=7))


@pytest.mark.parametrize(
    ("family", "sizes", "mode"),
    [
        ("gemma3_text", DECODER | {"use_bidirectional_attention": True}, "mean"),
        ("qwen3", DECODER, "lasttoken"),
        ("roberta", SIZES, "cls"),
        ("t5", {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}, "mean"),
    ],
)
def test_text_families_embed_and_tune(sentence_model, family, sizes, mode, monkeypatch):
    folder = sentence_model(modules.Pooling(16, mode), modules.Dense(16, 8), family=(family, sizes))
    assert_as_sentence_transformers(folder)
    monkeypatch.setattr("fewlabel.training.modes.head.Head.default_steps", 4)
    settings = {"train": "finetune", "tune": "all", "method": "fixmatch", "steps": 2, "precision": "float32"}
    run = fewlabel.fit(labeled_texts(), "run", encoder="encoder", **settings)
    tuned = load_file("run/model/weights.safetensors")["network.body.0.layers.0.linear.weight"]
    assert not torch.equal(tuned, load_file("encoder/2_Dense/model.safetensors")["linear.weight"])
    shutil.rmtree("encoder")
    np.testing.assert_allclose(fewlabel.load("run").predict_proba(TEXTS), run.predict_proba(TEXTS), atol=1e-5)


def test_a_language_model_gives_its_last_token(transformer):
    assert_as_sentence_transformers(transformer("llama", DECODER, transformers.AutoModelForCausalLM))


def test_an_export_holds_prompt_poolings_and_dense_layer(sentence_model):
    pooling = modules.Pooling(16, modules.Pooling.POOLING_MODES, include_prompt=False)
    sentence_model(pooling, modules.Dense(96, 8), family=("gemma3_text", DECODER), **PROMPT)
    run = fewlabel.fit(
        labeled_texts(), "run", encoder="encoder", encoder_precision="float32", method="fixmatch", steps=2
    )
    model, tokenizer = fewlabel.export("run", "model.onnx")
    encoded = Tokenizer.from_file(str(tokenizer)).encode_batch(TEXTS)
    inputs = {"input_ids": [text.ids for text in encoded], "attention_mask": [text.attention_mask for text in encoded]}
    probabilities, _ = onnxruntime.InferenceSession(model.read_bytes()).run(None, inputs)
    np.testing.assert_allclose(probabilities, run.predict_proba(TEXTS), atol=1e-4)


def test_a_prompt_that_no_tokenizer_can_hold_is_not_exported(sentence_model):
    folder = sentence_model(modules.Pooling(16), prompts={"odd": "<>"}, default_prompt_name="odd")
    with pytest.raises(InputError, match="cannot be part of an exported tokenizer"):
        Tokens(Encoder.at(folder)).standalone()


def third_module(**change):
    return lambda listed: [*listed[:2], listed[2] | change]


@pytest.mark.parametrize(
    ("file", "change", "cause"),
    [
        ("1_Pooling/config.json", {"pooling_mode": "median"}, "pooling 'median'"),
        ("1_Pooling/config.json", None, "lacks 1_Pooling/config.json"),
        ("2_Dense/model.safetensors", None, "pickled weights are never loaded"),
        ("2_Dense/config.json", {"activation_function": "mine.Tanh"}, "activation mine.Tanh"),
        ("2_Dense/config.json", {"module_input_name": "token_embeddings"}, "other than a text's vector"),
        ("modules.json", third_module(type="mine.Dense"), "module mine.Dense"),
        ("modules.json", third_module(type="sentence_transformers.models.LSTM"), "LSTM is not supported"),
        ("modules.json", third_module(path="../encoder/2_Dense"), "lacks ../encoder"),
        ("modules.json", lambda listed: listed[:1], "no pooling"),
        ("sentence_bert_config.json", {"modality_config": {"message": {}}}, "chat template"),
        ("sentence_bert_config.json", {"config_args": {"is_decoder": True}}, "config_args"),
        ("config_sentence_transformers.json", {"model_type": "SparseEncoder"}, "SparseEncoder"),
    ],
)
def test_what_cannot_be_followed_is_refused(sentence_model, file, change, cause):
    folder = sentence_model(modules.Pooling(16), modules.Dense(16, 8))
    edit(folder / file, change) if change else (folder / file).unlink()
    with pytest.raises(InputError, match=f"^Cannot use .*{cause}.* Choose .*$"):
        embedded("texts", folder, TEXTS)


def test_a_model_that_needs_more_than_word_vectors_is_refused(transformer):
    per_layer = {"vocab_size_per_layer_input": 16, "hidden_size_per_layer_input": 4, "num_kv_shared_layers": 0}
    # Untrained, that scale is 0 and would hide the inputs that each layer looks up.
    folder = transformer("gemma3n_text", DECODER | per_layer | {"altup_correct_scale": False})
    with pytest.raises(InputError, match="more of a text than its word vectors"):
        embedded("texts", folder, TEXTS)


def test_a_model_saved_with_the_basic_reading_keeps_it(sentence_model, monkeypatch):
    folder = sentence_model(modules.Pooling(16, "lasttoken"), modules.Dense(16, 8), family=("gemma3_text", DECODER))
    with monkeypatch.context() as patch:
        patch.setattr(Encoder, "find", lambda name: Encoder.at(Path(name)).basic)
        fewlabel.fit(labeled_texts(), "run", encoder="encoder", encoder_precision="float32", method="fixmatch", steps=2)
    edit("run/model/model.json", lambda saved: (saved["input"].pop("follows_library"), saved)[1])
    assert not Path("run/model/encoder/modules.json").exists()

    model, texts = transformers.AutoModel.from_pretrained(folder), ["cat dog", "这 书"]
    unscaled = model.embed_tokens.weight[torch.tensor([[0, 3, 4, 1], [0, 2, 2, 1]])]
    expected = F.normalize(model(inputs_embeds=unscaled).last_hidden_state.mean(1))
    assert_close(fewlabel.load("run").pipeline.read(items_of("texts", texts), Reporter())[1], expected)
    # The same files, read in full, do not get those vectors from the cache.
    assert not torch.allclose(embedded("texts", "run/model/encoder", texts[:1]), expected[:1], atol=0.01)


def test_a_cache_is_shared_only_while_the_readings_agree(sentence_model):
    folder = sentence_model(modules.Pooling(16), modules.Normalize())
    edit(folder / "sentence_bert_config.json", {"max_seq_length": 32})
    basic = Encoder.at(folder).basic.fingerprint
    assert basic in adapter_of("texts", folder)._key
    edit(folder / "config_sentence_transformers.json", PROMPT)
    assert basic not in adapter_of("texts", folder)._key


PATCHES = SIZES | {"image_size": 32, "patch_size": 8}
SQUARE = {"height": 32, "width": 32}


@pytest.fixture
def pixels():
    return list(np.random.default_rng(0).integers(0, 256, (2, 32, 32, 3), dtype=np.uint8))


def save_image_model(family, sizes, processor):
    config = transformers.AutoConfig.for_model(family, **sizes)
    (model := transformers.AutoModel.from_config(config).eval()).save_pretrained("encoder")
    processor.save_pretrained("encoder")
    return model


def test_a_masked_autoencoder_sees_every_patch(pixels):
    save_image_model("vit_mae", PATCHES, processor := transformers.ViTImageProcessor(size=SQUARE))
    model = transformers.AutoModel.from_pretrained("encoder", mask_ratio=0.0)
    expected = model(**processor(pixels, return_tensors="pt")).last_hidden_state[:, 0]
    assert_close(embedded("images", "encoder", pixels), expected)


@pytest.mark.parametrize(
    ("family", "sizes", "processor", "options"),
    [
        ("ijepa", PATCHES, "ViT", {"size": SQUARE}),
        ("vit", PATCHES, "ViT", {"size": SQUARE, "do_normalize": False, "rescale_factor": 0.01}),
        ("vit", PATCHES, "EfficientNet", {"size": SQUARE, "rescale_offset": True, "rescale_factor": 2 / 255}),
        (
            "mobilevit",
            {"hidden_sizes": [8] * 3, "neck_hidden_sizes": [8] * 7, "initializer_range": 0.5},
            "MobileViT",
            {"size": {"shortest_edge": 32}, "crop_size": SQUARE},
        ),
    ],
)
def test_an_image_gives_what_the_librarys_classifier_gets(pixels, family, sizes, processor, options):
    config = transformers.AutoConfig.for_model(family, **sizes)
    (model := transformers.AutoModelForImageClassification.from_config(config).eval()).save_pretrained("encoder")
    (processor := getattr(transformers, f"{processor}ImageProcessor")(**options)).save_pretrained("encoder")
    model.classifier = torch.nn.Identity()
    expected = model(**processor(pixels, return_tensors="pt")).logits
    assert not torch.allclose(expected[0], expected[1], rtol=0.01, atol=1e-3)
    torch.testing.assert_close(embedded("images", "encoder", pixels), expected, atol=1e-4, rtol=1e-3)


def test_the_image_part_of_a_whole_processor(pixels, transformer):
    tokenizer = transformers.AutoTokenizer.from_pretrained(transformer())
    images = transformers.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=SQUARE)
    sizes = {"vision_config": PATCHES, "text_config": SIZES | {"vocab_size": 15}}
    model = save_image_model("clip", sizes, transformers.CLIPProcessor(images, tokenizer))
    assert not Path("encoder/preprocessor_config.json").exists()
    expected = model.vision_model(**images(pixels, return_tensors="pt")).pooler_output
    assert_close(embedded("images", "encoder", pixels), expected)


@pytest.mark.parametrize("standardize", [True, False])
def test_a_waveform_is_prepared_as_its_processor_says(standardize):
    layers = {"conv_dim": [8], "conv_stride": [80], "conv_kernel": [80], "num_conv_pos_embedding_groups": 2}
    config = transformers.Wav2Vec2Config(feat_extract_norm="layer", conv_bias=True, **layers, **SIZES)
    (model := transformers.Wav2Vec2Model(config).eval()).save_pretrained("encoder")
    processor = transformers.Wav2Vec2FeatureExtractor(sampling_rate=8000, do_normalize=standardize)
    Path("encoder/processor_config.json").write_text(json.dumps({"feature_extractor": processor.to_dict()}))
    soundfile.write("ramp.wav", wave := np.linspace(-0.1, 0.5, 4000, dtype=np.float32), 8000, "FLOAT")
    inputs = processor(wave, sampling_rate=8000, return_tensors="pt")
    expected = model(**inputs, output_hidden_states=True).hidden_states[1].mean(1)
    assert_close(embedded("audio", "encoder", [Path("ramp.wav")]), expected)


@pytest.mark.parametrize("train", ["head", "finetune"])
def test_a_stray_illegible_text_is_skipped_and_many_are_refused(command, text_encoder, train, monkeypatch):
    monkeypatch.setattr("fewlabel.training.modes.head.Head.default_steps", 4)
    texts, labels = labeled_texts()
    sheets.write_csv(Path("t.csv"), {"text": [*texts, CHINESE[0]], "label": [*labels, None]})
    options = ("--encoder", text_encoder, "--train", train, "--method", "fixmatch", "--steps", 2, "--overwrite")
    for _ in ("cold", "warm"):
        assert command("fit", "t.csv", "--out", "run", *options)[0] == 0
        assert [[*row.values()] for row in read_csv(Path("run/skipped.csv"))] == [["20", ILLEGIBLE]]
        with pytest.raises(InputError, match=f"cannot read 3 of the 5 texts.*{MULTILINGUAL}$"):
            fewlabel.load("run").classify([*CHINESE, *texts[:2]])


def test_cached_vectors_hide_no_illegible_text_and_a_second_run_tokenizes_nothing(text_encoder, monkeypatch):
    adapter_of("texts", text_encoder)._embedded(items_of("texts", CHINESE), Reporter())
    with pytest.raises(InputError, match="cannot read 3 of the 3 texts"):
        embedded("texts", text_encoder, CHINESE)
    first = embedded("texts", text_encoder, texts := [*TEXTS, CHINESE[0]])
    monkeypatch.setattr("fewlabel.models.kinds.texts.Tokens", None)
    assert (len(first), torch.equal(embedded("texts", text_encoder, texts), first)) == (4, True)


def test_timing_a_stray_text_that_is_never_cached_refuses_nothing(text_encoder):
    embedded("texts", text_encoder, texts := [*TEXTS, CHINESE[0]])
    assert adapter_of("texts", text_encoder).seconds_to_embed([items_of("texts", texts).hashed()]) > 0


def test_legibility_counts_letters(text_encoder):
    expected = {"cat ภาษาไทยไม่มีช่องว่าง dog": False, "kitten a b c": True, "cat 😀 😀 😀": True, "😀": False}
    assert Tokens(Encoder.find(text_encoder)).legible([*expected]) == [*expected.values()]
    shutil.copytree(text_encoder, "unigram")
    tokenizer = Tokenizer(models.Unigram([("▁", -1), ("<unk>", 0), ("▁cat", -1)], unk_id=1))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.save("unigram/tokenizer.json")
    assert Tokens(Encoder.find("unigram")).legible(["cat 好", CHINESE[0]]) == [True, False]


class Hub(BaseHTTPRequestHandler):
    """Serves `server.revisions` as the model `me/model`. A path with a key of `server.faults` in it gets that error."""

    def do_GET(self):
        self.server.asked.append(path := self.path.partition("?")[0])
        for part, (status, code) in self.server.faults.items():
            if part in path:
                return self.answer(b"{}", status, {"X-Error-Code": code})
        if "/me/model" not in path:
            return self.answer(b"{}", 404, {"X-Error-Code": "RepoNotFound"})
        action, revision, *name = path.partition("/me/model/")[2].split("/") if path[-6:] != "/model" else ("", "main")
        commits = {hashlib.sha1(key.encode()).hexdigest(): key for key in self.server.revisions}
        if (revision := commits.get(revision, revision)) not in self.server.revisions:
            return self.answer(b"{}", 404, {"X-Error-Code": "RevisionNotFound"})
        commit, files = hashlib.sha1(revision.encode()).hexdigest(), self.server.revisions[revision]
        hashes = {key: hashlib.sha1(content).hexdigest() for key, content in files.items()}
        if action == "resolve":
            return self.answer(files["/".join(name)], 200, {"X-Repo-Commit": commit, "ETag": hashes["/".join(name)]})
        tree = [{"type": "file", "path": key, "size": len(files[key]), "oid": hashes[key]} for key in files]
        return self.answer(
            json.dumps(tree if action == "tree" else {"id": "me/model", "sha": commit}).encode(), 200, {}
        )

    do_HEAD = do_GET

    def answer(self, body, status, headers):
        self.send_response(status)
        for key, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(key, value)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    def log_message(self, *_):
        pass


NEEDED = [
    *("config.json", "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors", "tokenizer.json"),
    *("modules.json", "1_Pooling/config.json", "2_Dense/model.safetensors", "processor_config.json"),
]


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    files = {name: json.dumps({"name": name}).encode() for name in [*NEEDED, "pytorch_model.bin", "modeling.py"]}
    server.revisions = {"main": files, "v1": files | {"config.json": b'{"name": "first"}'}}
    server.asked, server.faults, address = [], {}, f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    yield server
    server.shutdown()
    server.server_close()


def assert_finished_once(hub, name="me/model"):
    folder = Encoder.find(name).folder
    assert {file.relative_to(folder).as_posix() for file in folder.rglob("*.*")} == {*NEEDED}
    hub.asked.clear()
    assert (Encoder.find(name).folder, hub.asked) == (folder, [])


@pytest.mark.parametrize("missing", NEEDED[2:])
def test_a_broken_download_is_finished(hub, missing):
    hub.faults[missing] = 403, ""
    with pytest.raises(InputError, match="status 403"):
        Encoder.find("me/model")
    hub.faults.clear()
    assert_finished_once(hub)


@pytest.mark.parametrize("has_file_list", [True, False])
def test_a_cache_of_the_basic_files_is_completed_and_never_taken_for_whole(hub, monkeypatch, has_file_list):
    repository = Path(snapshot_download("me/model", allow_patterns=list(BASIC_FILES))).parents[1]
    if not has_file_list:
        shutil.rmtree(repository / "trees")
    with monkeypatch.context() as patch, pytest.raises(InputError, match="cannot be reached"):
        patch.setattr(constants, "HF_HUB_OFFLINE", True)
        Encoder.find("me/model")
    assert_finished_once(hub)


@pytest.mark.parametrize("revision", ["v1", hashlib.sha1(b"v1").hexdigest()])
def test_a_revision(hub, revision):
    assert Encoder.find("me/model").json("config.json") == {"name": "config.json"}
    assert Encoder.find(f"me/model@{revision}").json("config.json") == {"name": "first"}
    assert_finished_once(hub, f"me/model@{revision}")


@pytest.mark.parametrize(
    ("name", "faults", "cause"),
    [
        ("me/other", {}, "nor such a model"),
        ("./some/local/folder", {}, "no such folder"),
        ("me/model@v9", {}, "no such revision"),
        ("me/model", {"resolve": (401, "GatedRepo")}, "gated"),
        ("me/model", {"resolve": (403, "GatedRepo")}, "gated"),
        ("me/model", {"api": (503, "")}, "status 503"),
    ],
)
def test_the_hubs_refusals_are_told_apart(hub, name, faults, cause):
    hub.faults = faults
    with pytest.raises(InputError, match=f"^Cannot fetch the encoder .*{cause}.*$"):
        Encoder.find(name)


def test_a_hub_that_is_down(hub):
    hub.shutdown()
    hub.server_close()
    with pytest.raises(InputError, match="cannot be reached"):
        Encoder.find("me/model")


def test_a_local_folder_that_lacks_a_shard():
    for name in NEEDED[:2]:
        Path(name).write_text("{}")
    with pytest.raises(InputError, match="1 of its 2 weight files"):
        Encoder.find(".")


def default_encoder(kind):
    try:
        return Encoder.find(ADAPTERS[kind].default_encoder).folder
    except InputError as error:
        if "cannot be reached" not in str(error):
            raise
        pytest.skip(str(error))


def test_the_default_text_encoder():
    texts = ["The soup was cold.", "My broth arrived lukewarm", "Our puppy chewed its leash", "酒店的房间太小了"]
    vectors = embedded("texts", folder := default_encoder("texts"), texts)
    assert_close(vectors, SentenceTransformer(str(folder), device="cpu").encode(texts[:3], convert_to_tensor=True))
    assert vectors[0] @ vectors[1] > vectors[0] @ vectors[2] + 0.3


def test_the_default_image_encoder():
    photos = [Image.fromarray(photo) for photo in load_sample_images().images]
    views = [photo.crop(box) for box in [(0, 0, 500, 427), (100, 50, 480, 400)] for photo in photos]
    views[2:] = [view.convert("L").convert("RGB") for view in views[2:]]
    vectors = F.normalize(embedded("images", default_encoder("images"), [*map(np.asarray, views)]))
    likeness = vectors[:2] @ vectors[2:].T
    assert likeness.diag().min() > likeness.flip(1).diag().max() + 0.3


def test_the_default_audio_encoder():
    folder, time = default_encoder("audio"), np.arange(480_000) / 16_000
    wave = 0.5 * np.sin(2 * np.pi * (200 + 50 * time) * time).astype(np.float32)
    soundfile.write("quiet.wav", wave / 8, 16_000, "FLOAT")
    features = transformers.AutoFeatureExtractor.from_pretrained(folder)(
        wave, sampling_rate=16_000, return_tensors="pt"
    )
    with torch.no_grad():
        expected = transformers.WhisperModel.from_pretrained(folder).encoder(**features).last_hidden_state.mean(1)
    vector = embedded("audio", folder, [Path("quiet.wav")])
    assert vector.shape == (1, 2 * 384)
    torch.testing.assert_close(vector[:, 384:], expected, atol=1e-3, rtol=0)
