"""Our GPT-2 and MiniLM against values recorded from Hugging Face's code by record_reference.py."""

import json
import os
import pathlib
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from huggingface_hub.errors import HfHubHTTPError

from exrec_jax.data.batching.batches import Budget
from exrec_jax.nn.language_models import Prefix
from exrec_jax.nn.pretrained import encoders, families, hub
from exrec_jax.system.errors import InputError

REFERENCE = json.loads(pathlib.Path(__file__).with_name("reference.json").read_text())


def is_withheld(error):
    """Whether the Hub answered that it does not serve a model, as a mirror may."""
    if isinstance(error, HfHubHTTPError):
        return error.response.status_code in (403, 404)
    return error is not None and is_withheld(error.__cause__)


def require(name, key, optional=False):
    """CI must load the real model, but for an optional one that the Hub withholds. Elsewhere any failure skips."""
    try:
        hub.model_folder(name, key)
    except InputError as error:
        if os.environ.get("CI") and not (optional and is_withheld(error)):
            raise
        pytest.skip(str(error))


@pytest.mark.parametrize("name", ["distilgpt2", "gpt2"])
def test_gpt2_matches_hugging_face_with_and_without_the_cache(name):
    require(name, "model.pretrained")
    expected, tokens = REFERENCE[name], jnp.array([REFERENCE[name]["tokens"]])
    shape = families.load_shape(name, ["gpt2"])
    assert families.load_tokenizer(name, shape).encode(REFERENCE["prompt"].strip()) == expected["tokens"]

    def both(model):
        # The first token goes in as a prefix vector, after a masked place that must count for nothing.
        prefix = Prefix(model.words.embed(jnp.array([[7, expected["tokens"][0]]])), jnp.array([[False, True]]))
        whole = model.words.logits(model(prefix, tokens[:, 1:], Budget()))[0]

        def advance(cache, token):
            logits, cache = model.step(cache, token)
            return cache, logits[0]

        return whole, jax.lax.scan(advance, model.start(prefix, Budget(), tokens.size), tokens.T[1:])[1]

    module = shape.module(0.0, "float32")
    params = families.load_params(name, shape)["decoder"]
    for logits in jax.jit(lambda p: module.apply({"params": p}, method=both))(params):
        np.testing.assert_allclose(logits[:, :: REFERENCE["every"]], expected["logits"][1:], atol=1e-3, rtol=0)
        assert logits.argmax(-1).tolist() == expected["best"][1:]


def test_minilm_matches_sentence_transformers():
    require(encoders.MINILM, "persona.encoder")
    model = encoders.load_embedder(exact=True)
    np.testing.assert_allclose(model(REFERENCE["sentences"]), REFERENCE["minilm"], atol=1e-4, rtol=0)
    np.testing.assert_allclose(model.short_query("ok"), REFERENCE["minilm"][1], atol=1e-4, rtol=0)


def test_without_network_or_cache_the_message_says_what_to_do(tmp_path):
    offline = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    command = [sys.executable, "-m", "exrec_jax.train", "--config", "small_cvae_gpt2", "--workdir", tmp_path / "run"]
    done = subprocess.run(command, env=offline, capture_output=True, text=True)
    assert done.returncode == 2
    assert "hf download distilbert/distilgpt2" in done.stderr
    assert "model.pretrained=FOLDER" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_folder_without_safetensors_is_refused(tmp_path):
    with pytest.raises(InputError, match="save_pretrained"):
        families.load_shape(str(tmp_path), ["gpt2"])


def test_byte_pairs_keep_any_text_and_no_text_spells_the_end_token(tiny_gpt2):
    tokenizer = families.load_tokenizer(str(tiny_gpt2), families.load_shape(str(tiny_gpt2), ["gpt2"]))
    text = "очень 好 <|endoftext|> café"
    assert tokenizer.eos not in tokenizer.encode(text)
    assert tokenizer.decode(tokenizer.encode(text)) == text
