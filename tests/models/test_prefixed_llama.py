"""PEPLER and the CVAE on a Llama with adapters."""

import json
import pathlib
import shutil

import jax
import numpy as np
import pytest
import safetensors.numpy
from flax import traverse_util

import exrec_jax
from exrec_jax.__main__ import main
from exrec_jax.config.loading import load_config
from exrec_jax.jobs.contract import one_batch
from exrec_jax.nn.layers import with_adapters_merged
from exrec_jax.serving.server import open_app
from exrec_jax.system.errors import InputError
from exrec_jax.training.progress import Checkpointer
from tests import run_files, tiny
from tests.models.parts import Parts
from tests.nn.pretrained.tiny_llama import write_llama
from tests.serving.fakes import client_of

pytestmark = pytest.mark.xdist_group("llama")
RECORDED = json.loads((pathlib.Path(__file__).parents[1] / "nn/pretrained/llama.json").read_text())["tiny"]


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return write_llama(tmp_path_factory.mktemp("llama"), bos_token_id=RECORDED["tokens"][0])


def settings(name, llama):
    chosen = tiny.settings(name) | {"data": {"max_tokens": 12}}
    chosen["model"] |= {"pretrained": str(llama), "lora_rank": 4, "dropout": 0.0}
    chosen["model"] |= {"rating_token": True, "rating_weight": 1.0} if name == "pepler" else {"shortcuts": True}
    return chosen


def with_a_larger_head(llama, folder):
    path = shutil.copytree(llama, folder) / "model.safetensors"
    arrays = safetensors.numpy.load_file(path)
    safetensors.numpy.save_file(arrays | {"lm_head.weight": 4 * arrays["lm_head.weight"]}, path)
    return folder


def logits_after(parts, weights, condition, tokens):
    call, condition = parts.network.bind(weights, condition)
    memory, carry = call("start", condition)
    return jax.lax.scan(lambda carry, token: call("step", memory, carry, token)[::-1], carry, tokens[:, None])[1][:, 0]


# Under adapters the kernels are rounded to bfloat16.
@pytest.mark.parametrize(("rank", "tolerance"), [(0, 1e-3), (4, 0.1)])
def test_with_words_for_ids_pepler_starts_with_the_logits_of_hugging_face(llama, rank, tolerance):
    parts = Parts(settings("pepler", llama), {"model.lora_rank": rank, "model.rating_token": False})
    weights, tokens = jax.device_get(parts.steppers()[0].first_weights()), np.array(RECORDED["tokens"])
    words = weights.params["decoder"]["words"]["embedding"]
    user, item = words[tokens[1:3]] - words.mean(0)
    weights = weights._replace(tables={"user": np.tile(user, (128, 1)), "item": np.tile(item, (128, 1))})
    logits = jax.jit(logits_after, static_argnums=0)(parts, weights, parts.batch([0])[0], tokens[3:15])
    np.testing.assert_allclose(logits[:, :: RECORDED["every"]], RECORDED["logits"][3:15], atol=tolerance, rtol=0)


@pytest.fixture(scope="module", params=["pepler", "cvae"])
def model(request, llama, tmp_path_factory):
    """The head stays fixed, and at its own scale could make no token likely."""
    sharp = with_a_larger_head(llama, tmp_path_factory.mktemp("sharp") / "llama")
    return one_batch.Overfitted(Parts(settings(request.param, sharp)))


@pytest.mark.parametrize("claim", one_batch.CHECKS)
def test_it_meets_the_contract(model, claim):
    assert one_batch.CHECKS[claim](model) is None


def test_of_the_llama_only_the_adapters_change(model):
    same = jax.tree.map(np.array_equal, model.first_weights.params["decoder"], model.weights.params["decoder"])
    changed = {path[-2:] for path, kept in traverse_util.flatten_dict(same).items() if not kept}
    assert changed == {(part, half) for part in ("query", "value") for half in ("lora_down", "lora_up")}


def test_merging_the_adapters_changes_no_loss(model):
    network, batch = model.trainer.network, model.trainer.batch(range(8))
    merged = model.weights._replace(params=with_adapters_merged(model.weights.params, "float32"))
    assert "lora" not in str(jax.tree.structure(merged))
    assert one_batch._text_losses(network, merged, *batch)[0] == pytest.approx(model.text_losses(*batch)[0], rel=1e-3)


def test_a_run_resumes_from_checkpoints_without_the_llama_and_serves_once_it_is_gone(
    llama, tiny_corpus, tmp_path, monkeypatch
):
    own, whole, run = shutil.copytree(llama, tmp_path / "llama"), tmp_path / "whole", tmp_path / "run"
    config, checkpoint = tiny.write_config(tmp_path / "tiny.py", settings("pepler", own)), Checkpointer.checkpoint
    train = ["train", "--config", str(config), "--data", str(tiny_corpus), "--workdir"]

    def checkpoint_then_stop(keeper, state, progress):
        stored = traverse_util.flatten_dict(state.weights.params["decoder"])
        assert {path[-1] for path in stored} == {"lora_down", "lora_up"}
        checkpoint(keeper, state, progress)
        raise KeyboardInterrupt

    assert main([*train, str(whole)]) == 0
    with monkeypatch.context() as patch:
        patch.setattr(Checkpointer, "checkpoint", checkpoint_then_stop)
        assert main([*train, str(run)]) == 130

    other = with_a_larger_head(own, tmp_path / "other")
    for folder in (run, whole):
        with pytest.raises(InputError, match="not the model that this run was made with"):
            exrec_jax.train_model(config, data=tiny_corpus, workdir=folder, settings={"model.pretrained": str(other)})

    moved = own.rename(tmp_path / "moved")
    assert main([*train, str(run), "--set", f"model.pretrained={moved}"]) == 0
    assert run_files.manifest(run)["resumed_from_step"] == 4
    assert (run_files.outputs(run), run_files.log(run)) == (run_files.outputs(whole), run_files.log(whole))

    shutil.rmtree(moved)
    row = run_files.predictions(run)[0]
    with client_of(open_app(str(run))) as client:
        answer = client.post("/v1/explain", json={"user": row["user"], "item": row["item"]}).json()
    assert answer["text"] == row["explanation"] != ""


@pytest.mark.parametrize(
    ("config", "changes", "message"),
    [
        ("small_cvae", {"model.lora_rank": 4}, "Set model.pretrained"),
        ("small_pepler_llama", {"model.rating": "none"}, "Set model.rating to"),
    ],
)
def test_settings_that_cannot_work_are_refused(config, changes, message):
    with pytest.raises(InputError, match=message):
        load_config(config, changes)
