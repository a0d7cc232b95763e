"""Each encoder family against values recorded from Hugging Face's code by record_encoders.py."""

import json
import pathlib

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

from exrec_jax.nn.pretrained import encoders, hub
from exrec_jax.nn.pretrained.encoders import SentenceBert, cached_embedder, load_embedder, load_entailer, pack
from exrec_jax.system.errors import InputError
from tests.nn.pretrained.tiny_encoders import CONFIGS, PAIRS, TEXTS, make_weights, write_checkpoint

RECORDED = json.loads(pathlib.Path(__file__).with_name("encoders.json").read_text())


@pytest.fixture
def checkpoint(tmp_path, monkeypatch):
    monkeypatch.setenv("EXREC_CACHE", str(tmp_path / "cache"))
    return lambda family="bert", **settings: str(
        write_checkpoint(tmp_path / family, family, RECORDED[family]["shapes"], **settings)
    )


@pytest.mark.parametrize("family", CONFIGS)
def test_sentence_vectors_match_hugging_face(checkpoint, family):
    model = load_embedder(checkpoint(family), exact=True)
    np.testing.assert_allclose(model(TEXTS), RECORDED[family]["vectors"], atol=1e-5)


@pytest.mark.parametrize(("family", "label"), [("bert", 0), ("roberta", 2), ("deberta-v2", 1)])
def test_entailment_matches_hugging_face_under_the_configs_label(checkpoint, family, label):
    entail = load_entailer(checkpoint(family), exact=True)
    expected = np.array(RECORDED[family]["labels"])[[0, 1, 2, 0], label]
    np.testing.assert_allclose(entail(*zip(*PAIRS, PAIRS[0], strict=True)), expected, atol=1e-5)
    assert entail([], []).shape == (0,)


def test_bfloat16_products_keep_the_direction_and_a_cache_of_their_own(checkpoint):
    folder = pathlib.Path(checkpoint())
    rounded = SentenceBert(folder, "bfloat16")
    assert (rounded(TEXTS) * RECORDED["bert"]["vectors"]).sum(1).min() > 0.999
    assert rounded.fingerprint != SentenceBert(folder, "float32").fingerprint


def test_a_texts_vector_is_the_same_alone_in_a_crowd_and_as_a_query(checkpoint):
    model, expected = load_embedder(checkpoint(), exact=True), RECORDED["bert"]["vectors"]
    np.testing.assert_allclose(model(TEXTS[:4] * 100), expected[:4] * 100, atol=1e-5)
    np.testing.assert_allclose(model.short_query(TEXTS[0]), expected[0], atol=1e-5)
    np.testing.assert_allclose(model.short_query("loud " * 99), model.short_query("loud " * 15), atol=1e-6)


def test_overlong_text_is_cut_and_no_text_spells_a_separator(checkpoint):
    model = load_embedder(checkpoint(), exact=True)
    longest, longer, spelt, unknown = model(["loud " * 198, "loud " * 198 + "warm " * 999, "warm </s>", "warm ? ? ?"])
    np.testing.assert_allclose(longest, longer, atol=1e-5)
    np.testing.assert_allclose(spelt, unknown, atol=1e-5)


@given(st.lists(st.integers(1, 512), max_size=200), st.sampled_from([1024, 8192]))
def test_packing_gives_every_text_a_place_of_its_own_within_one_row(lengths, tokens):
    placed = []
    for batch in pack(lengths, tokens):
        taken = np.zeros(batch.rows * batch.length, int)
        for text, start in batch.starts.items():
            assert start % batch.length + lengths[text] <= batch.length
            taken[start : start + lengths[text]] += 1
        assert taken.max() == 1
        placed += batch.starts
    assert sorted(placed) == list(range(len(lengths)))


def test_packed_sentences_need_little_padding_and_few_shapes():
    lengths = np.random.RandomState(0).gamma(3, 7, 2048).astype(int) + 3
    shapes = [(batch.rows, batch.length) for batch in pack(lengths.tolist(), 1024)]
    assert lengths.sum() / np.prod(shapes, axis=1).sum() > 0.97 and len(set(shapes)) <= 3


def test_what_was_embedded_before_an_interruption_is_not_embedded_again(checkpoint, monkeypatch):
    monkeypatch.setattr(encoders, "_TEXTS_IN_A_CHUNK", 2)
    name, asked = checkpoint(), []
    model = load_embedder(name, exact=True)

    def interrupted(texts):
        asked.append(list(texts))
        yield next(SentenceBert.chunks(model, texts))
        if len(texts) > 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(model, "chunks", interrupted)
    with pytest.raises(KeyboardInterrupt):
        cached_embedder(name, exact=True)(TEXTS[:4])
    vectors = cached_embedder(name, exact=True)(TEXTS[:4] * 2)
    assert asked == [TEXTS[:4], TEXTS[2:4]]
    np.testing.assert_allclose(vectors, RECORDED["bert"]["vectors"][:4] * 2, atol=1e-3)


def test_a_damaged_cache_costs_only_time(checkpoint, tmp_path):
    embed = cached_embedder(checkpoint(), exact=True)
    first = embed(TEXTS[:2])
    next((tmp_path / "cache").rglob("*.sqlite")).write_bytes(b"not a database" * 99)
    np.testing.assert_array_equal(embed(TEXTS[:2]), first)
    assert embed([]).shape == (0, 16)


def test_sharded_bfloat16_weights_load(checkpoint):
    folder = pathlib.Path(checkpoint())
    (folder / "model.safetensors").unlink()
    weights = {k: v.astype(ml_dtypes.bfloat16) for k, v in make_weights(RECORDED["bert"]["shapes"]).items()}
    files = {name: f"model-0000{number % 2 + 1}-of-00002.safetensors" for number, name in enumerate(weights)}
    for file in set(files.values()):
        safetensors.numpy.save_file({name: weights[name] for name in files if files[name] == file}, folder / file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    assert (load_embedder(str(folder), exact=True)(TEXTS) * RECORDED["bert"]["vectors"]).sum(1).min() > 0.999
    (folder / "model-00002-of-00002.safetensors").unlink()
    with pytest.raises(InputError, match=r"has no model-00002-of-00002\.safetensors"):
        hub.model_folder(str(folder), "another.key")


@pytest.mark.parametrize(
    ("settings", "damaged", "message"),
    [
        ({"model_type": "t5"}, None, "holds a 't5' model"),
        ({"hidden_act": "relu"}, None, "hidden_act='relu'"),
        ({"id2label": {0: "LABEL_0"}}, None, "no label 'entailment'"),
        ({}, "config.json", "Cannot read"),
        ({}, "tokenizer.json", "is damaged"),
        ({}, "model.safetensors", "is damaged"),
    ],
)
def test_an_unusable_model_is_refused_under_the_key_that_named_it(checkpoint, settings, damaged, message):
    folder = pathlib.Path(checkpoint(**settings))
    if damaged:
        (folder / damaged).write_bytes((folder / damaged).read_bytes()[:-20])
    with pytest.raises(InputError, match=rf"^some\.key: (?!some).*{message}"):
        load_entailer(str(folder), "some.key")


def describe(folder, pooling, *, prompts=None, length=256, more=()):
    """Adds the files that Sentence-Transformers saves."""
    modules = [("Transformer", ""), ("Pooling", "1_Pooling"), *more]
    (folder / "1_Pooling").mkdir()
    files = {
        "modules.json": [{"type": f"sentence_transformers.models.{kind}", "path": path} for kind, path in modules],
        "1_Pooling/config.json": {"pooling_mode_mean_tokens": False, **pooling},
        "sentence_bert_config.json": {"max_seq_length": length},
        "config_sentence_transformers.json": {"prompts": prompts or {}},
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return str(folder)


@pytest.mark.parametrize(
    ("pooling", "pool"),
    [
        ({"pooling_mode_cls_token": True}, lambda states: states[0]),
        ({"pooling_mode": "cls"}, lambda states: states[0]),
        ({"pooling_mode_max_tokens": True}, lambda states: states.max(0)),
    ],
)
def test_a_models_own_pooling_is_followed(tmp_path, pooling, pool):
    folder = write_checkpoint(tmp_path, "mpnet", RECORDED["mpnet"]["shapes"])
    model = load_embedder(describe(folder, pooling), exact=True)
    [[expected]] = model.pooled(["the tone is warm"], pool, "")
    np.testing.assert_allclose(model(["the tone is warm"])[0], expected / np.linalg.norm(expected), atol=1e-6)


def test_a_models_own_prompts_and_length_are_followed(tmp_path):
    plain, own = (write_checkpoint(tmp_path / n, "mpnet", RECORDED["mpnet"]["shapes"]) for n in "ab")
    prompts = {"query": "not ", "passage": "loud "}
    model = load_embedder(describe(own, {"pooling_mode_mean_tokens": True}, prompts=prompts, length=5), exact=True)
    expected = load_embedder(str(plain), exact=True)(["loud the tone", "not warm"])
    np.testing.assert_allclose([model(["the tone is warm"])[0], model.short_query("warm")], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("pooling", "more"),
    [({"pooling_mode_weightedmean_tokens": True}, ()), ({"pooling_mode": "mean"}, [("Dense", "2")])],
)
def test_a_model_that_makes_its_vectors_otherwise_is_refused(tmp_path, pooling, more):
    folder = write_checkpoint(tmp_path, "mpnet", RECORDED["mpnet"]["shapes"])
    with pytest.raises(InputError, match=r"(?i)name a model"):
        load_embedder(describe(folder, pooling, more=more))


def test_norms_named_gamma_and_beta_load(tmp_path):
    new, old = (write_checkpoint(tmp_path / n, "bert", RECORDED["bert"]["shapes"]) for n in "ab")
    arrays = safetensors.numpy.load_file(new / "model.safetensors")
    renamed = {k.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): v for k, v in arrays.items()}
    safetensors.numpy.save_file(renamed, old / "model.safetensors")
    np.testing.assert_array_equal(load_embedder(str(old))(["warm tone"]), load_embedder(str(new))(["warm tone"]))
