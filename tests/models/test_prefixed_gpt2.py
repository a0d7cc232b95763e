"""What GPT-2 reads before the text: its start token, and any histories."""

import json

import numpy as np
import pytest
import tokenizers

import exrec_jax
from exrec_jax.config.loading import load_config
from exrec_jax.data.batching.tokenizers import PAD, SubwordTokenizer
from exrec_jax.jobs.contract import one_batch
from exrec_jax.system.errors import InputError
from tests import run_files, tiny
from tests.models.parts import Parts

pytestmark = pytest.mark.xdist_group("pepler")
HISTORY = {"model.history": True, "persona.encoder": "lexical", "persona.sentences": 2, "persona.user_sentences": 1}


def prefix_tokens(model, row):
    """Reads the tokens back from the vectors that follow the user's and the item's."""
    weights = model.random_weights()
    call, condition = model.network.bind(weights, model.batch([row])[0])
    prefix = call("prefix", np.zeros((1, 2, 16), np.float32), condition)
    vectors, table = np.asarray(prefix.vectors)[np.asarray(prefix.mask)][2:], weights.params["decoder"]["words"]
    return np.abs(vectors[:, None] - table["embedding"]).sum(-1).argmin(1).tolist()


def test_histories_are_lines_of_training_text_the_users_first(tiny_gpt2):
    model = Parts(tiny.settings("pepler", tiny_gpt2), HISTORY | {"data.max_words": 4, "data.max_tokens": 10})
    reference = tokenizers.Tokenizer.from_file(str(tiny_gpt2 / "tokenizer.json"))
    training, counts = tiny.corpus().splits["train"].to_pylist(), set()
    for number, row in enumerate(tiny.corpus().splits["validation"].to_pylist()[:8]):
        nothing, first, *others = reference.decode(prefix_tokens(model, number)).split("\n ")
        by_user, of_item = (
            [" ".join(other["text"].split()[:4]) for other in training if other[side] == row[side]]
            for side in ("user", "item")
        )
        assert not nothing and first in by_user
        assert len(others) == min(len(of_item), 2) and set(others) <= set(of_item)
        counts.add(len(others))
    assert counts >= {1, 2}
    assert reference.decode([model.assets.dimensions.bos]) == "\n"


def test_histories_are_cut_so_that_the_text_keeps_positions_of_its_own(tiny_gpt2):
    model = Parts(tiny.settings("pepler", tiny_gpt2), HISTORY | {"persona.sentences": 5, "persona.user_sentences": 5})
    room = 64 - 2 - (model.assets.dimensions.max_tokens + 1)
    assert 0 < len(prefix_tokens(model, 0)) <= room < (model.batch([0])[0].history != PAD).sum()


def test_a_model_that_reads_histories_meets_the_contract(tiny_gpt2):
    model = one_batch.Overfitted(Parts(tiny.settings("pepler", tiny_gpt2), HISTORY | {"data.max_tokens": 14}))
    for check in (one_batch.overfits, one_batch.steps_as_it_was_taught, one_batch.ignores_padding_and_neighbours):
        assert check(model) is None
    condition, target = model.trainer.batch(range(8))
    without = condition._replace(history=np.full_like(condition.history, PAD))
    assert model.text_losses(without, target)[1] != pytest.approx(model.text_losses(condition, target)[1], rel=1e-3)


@pytest.mark.parametrize("off", [{"model.history": False}, {"model.pretrained": None}])
def test_without_histories_a_config_has_no_persona(off):
    assert load_config("small_cvae_gpt2").persona is not None
    assert load_config("small_cvae_gpt2", off).persona is None
    with pytest.raises(InputError, match="unless it reads histories"):
        load_config("small_cvae_gpt2", off | {"persona.query": "oracle"})
    with pytest.raises(InputError, match="not a config key"):
        load_config("small_peter", {"persona.sentences": 2})


@pytest.mark.parametrize("name", ["tripadvisor_cvae_gpt2", "tripadvisor_pepler"])
def test_the_papers_configs_read_no_histories(name):
    assert not load_config(name).model.reads_history


def test_a_run_whose_texts_began_with_the_end_token_keeps_it(tiny_gpt2, tiny_corpus, tmp_path, monkeypatch):
    settings, run, create = tiny.settings("pepler", tiny_gpt2), tmp_path / "run", SubwordTokenizer.__init__

    def with_one_token_for_both(tokenizer, definition, end_token, start_token):
        create(tokenizer, definition, end_token, end_token)

    with monkeypatch.context() as patch:
        patch.setattr(SubwordTokenizer, "__init__", with_one_token_for_both)
        exrec_jax.train_model(settings, data=tiny_corpus, workdir=run)
    assert json.loads((run / "assets/facts.json").read_text())["bos"] == 0
    rows, perplexity = run_files.predictions(run), run_files.scores(run)["scores"]["text_ppl"]
    answers = exrec_jax.load(run).explain_batch((row["user"], row["item"]) for row in rows)
    assert [answer.text for answer in answers] == [row["explanation"] for row in rows]
    again = exrec_jax.train_model(settings, data=tiny_corpus, workdir=run, settings={"decode.block_repeats": True})
    assert again["scores"]["text_ppl"] == pytest.approx(perplexity, rel=1e-6)
