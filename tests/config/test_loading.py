import json

import pytest

from exrec_jax.config.loading import build, load_config, parse_settings, shipped, to_json
from exrec_jax.system.errors import InputError
from tests import tiny


def with_flags(*pairs, config="tripadvisor_cvae"):
    return load_config(config, parse_settings(pairs))


@pytest.mark.parametrize("name", shipped())
def test_a_shipped_config_loads_by_name_and_survives_json(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = load_config(name)
    assert config.name == name
    assert load_config(f"configs/{name}.py") == config
    assert build(json.loads(json.dumps(to_json(config)))) == config


def test_a_keys_type_decides_how_its_value_is_read():
    config = with_flags(
        *("train.clip_norm=none", "model.regulariser=none", "data.path=2024", "train.learning_rate=1e-3"),
        *("train.profile=True", "model.latent_widths=8,4", "model.plain_widths=[]", "eval.extras=meteor, grammar"),
    )
    assert (config.train.clip_norm, config.model.regulariser, config.data.path) == (None, "none", "2024")
    assert (config.train.learning_rate, config.train.profile) == (0.001, True)
    assert (config.model.latent_widths, config.model.plain_widths) == ((8, 4), ())
    assert config.eval.extras == ("meteor", "grammar")


@pytest.mark.parametrize(
    ("pair", "message"),
    [
        ("train.max_epoch=3", "Did you mean 'train.max_epochs'"),
        ("max_steps=3", "Did you mean 'train.max_steps'"),
        ("persona.query=oracle", "not a config key of the model 'cvae'"),
        ("model.name=cvea", "Did you mean 'cvae'"),
        ("train.batch_size=0", "train.batch_size cannot be '0'"),
        ("train.batch_size=1.5", "train.batch_size cannot be '1.5'"),
        ("train.learning_rate=nan", "train.learning_rate cannot be 'nan'"),
        ("decode.sampler=beams", "'greedy', 'beam'"),
        ("decode.sampler=diffusion", "trained with noise"),
        ("model.heads=7", "multiple of model.heads"),
        ("seed", "key=value"),
    ],
)
def test_a_wrong_setting_is_named(pair, message):
    with pytest.raises(InputError, match=message):
        with_flags(pair)


def test_a_file_overrides_what_it_extends_and_flags_override_both(tmp_path):
    tiny.write_config(tmp_path / "base.py", {"extends": "tripadvisor_peter", "seed": 3, "train": {"batch_size": 8}})
    config = with_flags("seed=5", config=tiny.write_config(tmp_path / "mine.py", {"extends": "base.py", "seed": 4}))
    assert (config.name, config.seed, config.train.batch_size, config.train.plateau_limit) == ("mine", 5, 8, 5)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def get_config(:", "SyntaxError"),
        ("settings = {}", "get_config"),
        ("def get_config(): return []", "must return a dict"),
        ("def get_config(): return {'extends': 'mine.py'}", "extends itself"),
        ("def get_config(): return {}", "model.name"),
    ],
)
def test_a_broken_file_is_an_input_error(source, message, tmp_path):
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(InputError, match=message):
        load_config(tmp_path / "mine.py")
