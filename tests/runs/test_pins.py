"""A run answers only with the encoder that it was made with, wherever a copy of that lies."""

import json
import shutil

import pytest
import safetensors.numpy

import exrec_jax
from exrec_jax.nn.pretrained import hub
from tests import run_files, tiny
from tests.nn.pretrained.test_encoders import RECORDED
from tests.nn.pretrained.tiny_encoders import write_checkpoint

pytestmark = pytest.mark.xdist_group("diffusion")


@pytest.fixture(scope="module")
def made(tmp_path_factory, tiny_corpus):
    """A run whose encoder's folder is gone, a copy of that encoder, and another model of the same width."""
    folder = tmp_path_factory.mktemp("pins")
    encoder = write_checkpoint(folder / "encoder", "mpnet", RECORDED["mpnet"]["shapes"])
    settings = {"persona.encoder": str(encoder), "train.max_steps": 1}
    exrec_jax.train_model(tiny.settings("diffusion"), data=tiny_corpus, workdir=folder / "run", settings=settings)
    encoder.rename(folder / "copy")
    other = shutil.copytree(folder / "copy", folder / "other") / "model.safetensors"
    safetensors.numpy.save_file({name: -x for name, x in safetensors.numpy.load_file(other).items()}, other)
    hub._checked_folder.cache_clear()
    return folder


def ask(run, **settings):
    explainer = exrec_jax.load(run, {f"persona.{key}": str(value) for key, value in settings.items()})
    return explainer.explain(
        "u1", explainer.items[0], keywords=tiny.corpus().splits["train"]["feature"][:1].to_pylist()
    )


def test_a_folder_with_the_same_fingerprint_stands_in(made):
    recorded = run_files.manifest(made / "run")["pretrained"]["persona.encoder"]
    assert recorded["fingerprint"] == hub.fingerprint(made / "copy")
    assert ask(made / "run", encoder=made / "copy").text is not None


def test_another_model_of_the_same_width_is_refused_under_any_name(made):
    with pytest.raises(exrec_jax.InputError, match="not the model that this run was made with"):
        ask(made / "run", encoder=made / "other")
    shutil.copytree(made / "other", made / "encoder")
    with pytest.raises(exrec_jax.InputError, match="not the model that this run was made with"):
        ask(made / "run")
    with pytest.raises(exrec_jax.InputError, match=r"fixed persona\.encoder"):
        ask(made / "run", encoder="lexical")


def test_other_pooling_is_another_model(made, tmp_path):
    folder = shutil.copytree(made / "copy", tmp_path / "cls")
    modules = [{"type": "x.Transformer", "path": ""}, {"type": "x.Pooling", "path": "."}]
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "config.json").write_text(json.dumps(hub.read_json(folder / "config.json") | {"pooling_mode": "cls"}))
    (folder / "sentence_bert_config.json").write_text('{"max_seq_length": 256}')
    assert hub.fingerprint(folder) != hub.fingerprint(made / "copy")
