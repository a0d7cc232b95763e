"""Our Llama and its chats, against values that record_llama.py took from Hugging Face's code."""

import json
import pathlib

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from exrec_jax.data.batching.batches import Budget
from exrec_jax.data.batching.tokenizers import PAD
from exrec_jax.nn.language_models import Prefix
from exrec_jax.nn.pretrained import chat, families, hub
from exrec_jax.system.errors import InputError
from tests.nn.pretrained.test_pretrained import require
from tests.nn.pretrained.tiny_llama import SPECIAL, write_llama

REFERENCE = json.loads(pathlib.Path(__file__).with_name("llama.json").read_text())
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
# With a fifth of all tokens as ends, a random model's replies are of many lengths.
ENDS = [1, *range(200, 259)]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return write_llama(tmp_path_factory.mktemp("llama"), eos_token_id=ENDS)


def reader(folder, stacked=True):
    """Returns a function from tokens to their logits."""
    model = families.read_llama(folder, "float32")

    @jax.jit
    def read(params, tokens):
        bound = model.bind({"params": params})
        nothing = Prefix(np.zeros((len(tokens), 0, model.shape.width), np.float32), np.zeros((len(tokens), 0), bool))
        return bound.words.logits(bound(nothing, tokens, Budget()))

    params = families.read_llama_params(folder, model, stacked)
    return lambda tokens: read(params, np.array(tokens))


def assert_recorded(folder, expected, stacked=True):
    logits = reader(folder, stacked)([expected["tokens"]])[0]
    np.testing.assert_allclose(logits[:, :: expected["every"]], expected["logits"], atol=1e-3, rtol=0)
    assert logits.argmax(-1).tolist() == expected["best"]


def asking(question, system="Be brief."):
    return [{"role": "system", "content": system}, {"role": "user", "content": question}]


def test_smollm_has_the_logits_and_the_reply_of_hugging_face():
    require(SMOLLM, "grounding.writer", optional=True)
    assert_recorded(hub.model_folder(SMOLLM, "grounding.writer"), REFERENCE["smollm"])
    writer = chat.load_writer(SMOLLM)
    assert writer.encode(REFERENCE["chat"]) == REFERENCE["smollm"]["tokens"]
    assert writer([REFERENCE["chat"]]) == [REFERENCE["smollm"]["reply"]]


@pytest.mark.parametrize("stacked", [False, True])
def test_an_untied_head_and_llama_3_scaling_match_hugging_face(tiny, stacked):
    assert_recorded(tiny, REFERENCE["tiny"], stacked)


def test_a_shared_cache_padding_and_neighbours_change_no_logit(tiny):
    model = families.read_llama(tiny, "float32")

    @jax.jit
    def last_two(params):
        past = [chat._read(model, params, np.array([[PAD, 5, 6]]))]
        past.append(chat._read(model, params, np.array([[PAD, 7, PAD, 8], [40, 41, 42, 43]]), past))
        step = model.bind({"params": params}).step
        first, cache = step(past[1].emptied(3), np.array([9, 44]), past)
        return first[0], step(cache, np.array([10, 45]), past)[0][0]

    found = last_two(families.read_llama_params(tiny, model, stacked=True))
    np.testing.assert_allclose(np.array(found), reader(tiny)([[5, 6, 7, 8, 9, 10]])[0, -2:], atol=1e-5)


def test_batched_replies_equal_those_written_alone_with_no_cache(tiny):
    writer, read, limit = chat.load_writer(str(tiny), 6, exact=True), reader(tiny), 6
    decode = hub.read_tokenizer(tiny).decode

    def slowly(messages):
        tokens, written = writer.encode(messages), []
        while len(written) < limit:
            logits = np.array(read([[PAD] * (80 - len(tokens + written)) + tokens + written])[0, -1])
            logits[ENDS] -= 0 if written else np.inf
            if logits.argmax() in ENDS:
                return decode(written, skip_special_tokens=False)
            written.append(int(logits.argmax()))
        return None

    chats = [asking(text, system) for text in ("", "a", "Why?", "Tell me of tea", "好") for system in ("One.", "Two")]
    expected = [slowly(messages) for messages in chats]
    assert None in expected
    assert len(set(expected)) > 3
    assert writer(chats) == expected
    assert writer([]) == []


def test_the_shared_examples_are_read_once(tiny, monkeypatch):
    prefixes, read = [], chat._read
    monkeypatch.setattr(chat, "_read", lambda *arguments: prefixes.append(arguments[3:]) or read(*arguments))
    writer = chat.load_writer(str(tiny), 6, exact=True)
    for first in "ab":
        writer([asking(first + last, "Six.") for last in "uvwxyz"])
    assert prefixes.count(()) == 1


@given(st.lists(st.sampled_from([*SPECIAL, "<", "<|", "|>", "end", "\n", " ", "{{ x }}"])).map("".join))
def test_no_message_can_spell_a_special_token(tiny, text):
    tokens = chat.load_writer(str(tiny), 6, exact=True).encode(asking(text))
    assert [token for token in tokens if token < len(SPECIAL)] == [0, 1, 0, 1, 0]
    assert text.replace(" ", "") in hub.read_tokenizer(tiny).decode(tokens).replace(" ", "")


def test_the_fingerprint_follows_the_weights_and_not_the_folder(tiny, tmp_path):
    same, longer = (chat.load_writer(str(write_llama(tmp_path)), limit, exact=True).fingerprint for limit in (6, 7))
    assert chat.load_writer(str(tiny), 6, exact=True).fingerprint == same != longer
    before, weights = hub.fingerprint(tmp_path), tmp_path / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + bytes(4))
    assert hub.fingerprint(tmp_path) != before


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"rope_scaling": {"rope_type": "yarn", "factor": 2.0}}, "rope_type='yarn'"),
        ({"attention_bias": True}, "attention_bias=True"),
        ({"hidden_act": "gelu"}, "hidden_act='gelu'"),
        ({"quantization_config": {"quant_method": "awq"}}, "awq"),
        ({"model_type": "gemma"}, "'gemma'"),
        ({"template": None}, "no chat template"),
        ({"template": "{{ raise_exception('No system role') }}"}, "No system role"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(tmp_path, settings, named):
    with pytest.raises(InputError, match=f"^grounding.writer: .*{named}"):
        chat.load_writer(str(write_llama(tmp_path, **settings)))([asking("Why?")])
