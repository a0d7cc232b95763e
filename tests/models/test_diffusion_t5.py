"""Diffusion-EXR on a T5. Before training it must give what record_t5.py took from Hugging Face's code."""

import json
import pathlib

import jax
import numpy as np
import pytest

from exrec_jax.config.loading import load_config
from exrec_jax.data.batching.batches import Budget, Condition, Target
from exrec_jax.data.batching.tokenizers import PAD
from exrec_jax.jobs.contract import one_batch
from exrec_jax.models.interface import Dimensions
from exrec_jax.models.network import Network
from exrec_jax.nn.pretrained import families
from exrec_jax.system.errors import InputError
from exrec_jax.training.generator import Generator
from tests import tiny
from tests.models.parts import Parts
from tests.nn.pretrained.test_pretrained import require
from tests.nn.pretrained.tiny_t5 import write_t5

pytestmark = pytest.mark.xdist_group("t5")
REFERENCE = json.loads((pathlib.Path(__file__).parents[1] / "nn/pretrained/t5.json").read_text())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return str(write_t5(tmp_path_factory.mktemp("t5")))


def settings(folder):
    chosen = tiny.settings("diffusion")
    chosen["model"] |= {"pretrained": folder, "dropout": 0.0, "frozen_layers": 1, "rating_token": True}
    # One narrow layer under a fixed head cannot learn a batch through much noise.
    chosen["model"]["clean_share"] = 0.9
    return chosen


@pytest.mark.parametrize("kind", ["first", "flan", "google/flan-t5-small"])
def test_before_training_it_has_the_logits_of_hugging_face(kind, tmp_path):
    name = kind if "/" in kind else str(write_t5(tmp_path, kind == "flan"))
    require(name, "model.pretrained")
    expected, shape = REFERENCE[kind], families.load_shape(name, ["t5"])
    tokenizer = families.load_tokenizer(name, shape)
    assert [*tokenizer.encode(REFERENCE["text"]), tokenizer.eos] == expected["words"]
    assert tokenizer.decode(expected["words"]) == REFERENCE["text"]

    def padded(text, length):
        return (tokenizer.encode(text) + [PAD] * length)[:length]

    words, one = np.array([expected["words"]]), np.ones(1, np.int32)
    history = np.array([[padded(text, 32) for text in (REFERENCE["sentences"][0], "", REFERENCE["sentences"][1])]])
    keywords = np.array([padded(REFERENCE["keyword"], 3)])
    condition = Condition(one, one, one, one < 0, keywords, history, one, Budget(1, 48, 64))
    dimensions = Dimensions(2, 2, shape.vocabulary, tokenizer.bos, tokenizer.eos, words.size, 3, 1, 5, 3, shape)
    network = Network(load_config({"model": {"name": "diffusion", "pretrained": name}}).model, dimensions)

    @jax.jit
    def read(weights, words):
        call, given = network.bind(weights, condition)
        memory, carry = call("start", given)
        before = np.array([[tokenizer.bos, *expected["words"][:-1]]])
        cached = jax.lax.scan(lambda carry, token: call("step", memory, carry, token)[::-1], carry, before.T)[1]
        denoised = call("denoise", memory, call("word_vectors")[words], one * 0)
        loss = call("loss", given, Target(words, one, one), jax.random.key(0), False)["inference_text"]
        return cached[:, 0], denoised[0], loss.total

    *both, loss = read(network.create(0, families.load_params(name, shape)), words)
    for logits in both:
        np.testing.assert_allclose(logits[:, :: expected["every"]], expected["logits"], atol=1e-3, rtol=0)
    assert float(loss) == pytest.approx(expected["loss"], abs=1e-3)


@pytest.fixture(scope="module")
def model(folder):
    return one_batch.Overfitted(Parts(settings(folder), {"model.keywords": "feature", "data.max_tokens": 8}))


@pytest.mark.parametrize("claim", one_batch.CHECKS)
def test_it_meets_the_contract(model, claim):
    assert one_batch.CHECKS[claim](model) is None


def test_the_words_and_the_frozen_layers_keep_their_values(model):
    same = jax.tree.map(np.array_equal, model.first_weights.params, model.weights.params)
    assert jax.tree.all([same["words"], same["encoder"]["block_0"], same["encoder"]["relative"]])
    assert not any(jax.tree.leaves([same["encoder"]["block_1"], same["decoder"]]))


@pytest.mark.parametrize("decode", [{"sampler": "beam", "guidance": 0.5}, {"sampler": "diffusion"}])
def test_each_sampler_writes_only_what_the_tokenizer_can_spell(model, folder, decode):
    parts = Parts(settings(folder), {"model.keywords": "feature", "data.max_tokens": 8, "decode": decode})
    generator = Generator(parts.trained(model.weights, 0), bulk=False)
    conditions = parts.conditions.select(np.arange(8))
    tokens = generator._map(generator._generate, conditions)[0].tokens
    assert set(tokens.ravel()) <= {PAD, 1, *range(3, parts.assets.tokenizer.size)}
    assert all(generator.generate(conditions)[0])


def test_a_draft_over_the_word_limit_is_dropped_and_not_cut(model, folder, monkeypatch):
    parts = Parts(settings(folder), {"model.keywords": "feature", "data.max_words": 2})
    trained = parts.trained(model.weights, 0)
    tokenizer, generator = trained.assets.tokenizer, Generator(trained, bulk=False)
    beams = [(tokenizer.encode(text) + [tokenizer.eos] * 16)[:16] for text in ("soft", "it is soft", "is soft")]
    monkeypatch.setattr(generator, "_map", lambda *_: [(np.array([beams]), np.array([[-3.0, -1.0, -2.0]]))])
    assert generator.candidates(parts.conditions.select(np.arange(1))) == [["is soft", "soft"]]


def test_no_text_spells_a_special_token(folder):
    tokenizer = families.load_tokenizer(folder, families.load_shape(folder, ["t5"]))
    assert tokenizer.decode(tokenizer.encode("It's </s> <pad> Quiet 好!")) == "It's Quiet !"
    assert min(tokenizer.encode("</s> <pad> 好")) > 2
    assert tokenizer.knows("Quiet") and not tokenizer.knows("好")


def test_what_does_not_suit_is_refused_by_name(folder, tiny_gpt2, tmp_path):
    for changes, message in (
        ({"model.pretrained": str(tiny_gpt2)}, "'gpt2' model; name one of type 't5'"),
        ({"model.pretrained": str(write_t5(tmp_path / "silu", feed_forward_proj="gated-silu"))}, "gated-silu"),
        ({"model.copy": True}, "model.copy=false"),
        ({"model.pretrained": None}, "model.frozen_layers"),
    ):
        with pytest.raises(InputError, match=message):
            Parts(settings(folder), changes)
