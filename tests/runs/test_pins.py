"""A run answers only with the encoder that it was made with, wherever a copy of that lies."""

import json
import shutil

import pytest
import safetensors.numpy

import exrec_jax
from exrec_jax.__main__ import main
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


def test_an_update_keeps_the_record_and_takes_only_a_true_stand_in(made, tmp_path, capsys):
    def update(encoder):
        flags = ["--forget", "u3", "--set", f"persona.encoder={made / encoder}"]
        return main(["update", str(made / "run"), "--out", str(tmp_path / encoder), *flags])

    assert update("other") == 2
    assert "not the model that this run was made with" in capsys.readouterr().err
    assert update("copy") == 0
    assert run_files.manifest(tmp_path / "copy")["pretrained"] == run_files.manifest(made / "run")["pretrained"]


def test_a_grounded_run_records_the_readers_encoder_and_refuses_another(made, tiny_corpus, tmp_path):
    exrec_jax.train_model("small_grounded", data=tiny_corpus, workdir=tmp_path)
    pin = run_files.manifest(tmp_path)["pretrained"]["grounding.encoder"]
    assert len(pin["revision"]) == 40
    assert exrec_jax.load(tmp_path, {"grounding.encoder": str(hub.model_folder(pin["name"], None))}).items
    with pytest.raises(exrec_jax.InputError, match="not the model that this run was made with"):
        exrec_jax.load(tmp_path, {"grounding.encoder": str(made / "copy")})
