import inspect
import json
import pathlib
import runpy
import sys

import pytest

import exrec_jax
from exrec_jax.__main__ import main

RELEASED = json.loads((pathlib.Path(__file__).parent / "stored" / "interface.json").read_text())
# Keys of the grounded model that did nothing. The changelog has the upgrade step.
DROPPED = ("model.", "grounding.plans", "grounding.specificity", "grounding.steering", "grounding.fluency")


def test_every_public_name_is_still_public():
    assert set(RELEASED["all"]) <= set(exrec_jax.__all__)
    assert all(callable(getattr(exrec_jax, name)) for name in RELEASED["all"])


@pytest.mark.parametrize("name", RELEASED["signatures"])
def test_a_function_takes_its_old_arguments_and_needs_no_more(name):
    function = exrec_jax
    for part in name.split("."):
        function = getattr(function, part)
    signature, old = inspect.signature(function), RELEASED["signatures"][name]
    by_place = {each["name"]: each["name"] for each in old if each["kind"] == "POSITIONAL_OR_KEYWORD"}
    assert signature.bind(*by_place).arguments == by_place
    signature.bind(**{each["name"]: None for each in old})
    signature.bind(**{each["name"]: None for each in old if "default" not in each})
    for each in old:
        if "default" in each:
            assert signature.parameters[each["name"]].default == each["default"], each["name"]


def test_an_explanation_can_be_made_from_its_old_fields():
    fields = dict(zip(RELEASED["explanation_fields"], ["it is soft", 4.0, [], False, True], strict=True))
    for made in (exrec_jax.Explanation(**fields), exrec_jax.Explanation(*fields.values())):
        assert {name: getattr(made, name) for name in fields} == fields


def ways_to_give(name, flag):
    count = {None: 1, "+": 2}.get(flag["nargs"], flag["nargs"])
    values = flag["choices"] or [{"int": "1", "float": "1.5"}.get(flag["type"], "a=b")]
    return [[name] * name.startswith("-") + [value] * count for value in values]


@pytest.mark.parametrize("verb", RELEASED["commands"])
def test_a_command_parses_its_old_flags_and_needs_no_more(verb, capsys):
    flags = RELEASED["commands"][verb]
    needed = {name: ways_to_give(name, flag)[0] for name, flag in flags.items() if flag["required"]}
    for name, flag in flags.items():
        for words in ways_to_give(name, flag):
            line = [word for part in (needed | {name: words}).values() for word in part]
            # A parser reports unknown flags last, so one of them stops the command after all else has passed.
            with pytest.raises(SystemExit):
                main([verb, *line, "--no-such-flag"])
            assert capsys.readouterr().err.strip().endswith("unrecognized arguments: --no-such-flag"), line


@pytest.mark.filterwarnings("ignore:.*found in sys.modules:RuntimeWarning")
@pytest.mark.parametrize("verb", RELEASED["commands"])
def test_a_command_runs_as_a_module(verb, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", [verb, "--help"])
    with pytest.raises(SystemExit) as stop:
        runpy.run_module(f"exrec_jax.{verb}", run_name="__main__")
    assert stop.value.code == 0
    assert f"exrec {verb}" in capsys.readouterr().out


def test_the_version_flag_prints_the_version(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    assert exrec_jax.__version__ in capsys.readouterr().out


@pytest.fixture
def complaint(tmp_path, monkeypatch, capsys):
    """Returns why training on absent data is refused. The config is checked first, so a bad key takes the blame."""
    monkeypatch.chdir(tmp_path)

    def train(config, *settings):
        assert main(["train", "--config", config, "--data", "absent.csv", "--set", *settings]) == 2
        return capsys.readouterr().err

    return train


def test_an_unknown_key_is_refused_before_absent_data(complaint):
    message = complaint("small_peter", "train.no_such_key=1")
    assert "no_such_key" in message
    assert "absent.csv" not in message


@pytest.mark.parametrize("name", RELEASED["configs"])
def test_a_shipped_config_takes_all_its_old_keys(name, complaint):
    keys = {key: value for key, value in RELEASED["configs"][name].items() if key != "data.path"}
    if name.endswith("grounded"):
        keys = {key: value for key, value in keys.items() if not key.startswith(DROPPED)}
    typed = [f"{key}={value if isinstance(value, str) else json.dumps(value)}" for key, value in keys.items()]
    assert "absent.csv" in complaint(name, *typed)
    with pytest.raises(exrec_jax.InputError, match=r"absent\.csv"):
        exrec_jax.train_model(name, settings=keys | {"data.path": "absent.csv"})


def test_every_old_choice_of_a_key_is_taken(complaint):
    for setting, config in RELEASED["config_choices"].items():
        assert "absent.csv" in complaint(config, setting), setting


def test_a_config_file_extends_a_shipped_one(complaint, tmp_path):
    config = {"extends": "small_grounded", "data": {"max_words": 20}, "grounding": {"quote": True}}
    (tmp_path / "mine.py").write_text(f"def get_config():\n    return {config!r}\n")
    assert "absent.csv" in complaint("mine.py", "seed=1")
    with pytest.raises(exrec_jax.InputError, match=r"absent\.csv"):
        exrec_jax.train_model(config, data="absent.csv")
