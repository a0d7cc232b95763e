"""The manual's links lead somewhere, and it names all that a user can type."""

import argparse
import importlib
import pathlib
import re

import pytest

import exrec_jax
from exrec_jax.__main__ import VERBS
from exrec_jax.config import loading
from exrec_jax.system import cli

ROOT = pathlib.Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


def undocumented(names):
    return {name for name in names if not re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", MANUAL)}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)]*)\)", prose(page))
    assert [link for link in links if not leads_somewhere(page, link)] == []


def test_every_config_key_is_documented():
    keys = {key for name in loading.shipped() for key in loading.keys_of(loading.load_config(name))}
    assert {key for key in keys if not re.search(rf"`(model\.)?{key.removeprefix('model.')}[`=]", MANUAL)} == set()


def test_every_command_is_in_the_reference():
    reference = (ROOT / "docs" / "reference.md").read_text()
    assert [verb for verb in VERBS if not re.search(rf"`{verb}[` ]", reference)] == []


@pytest.mark.parametrize("verb", VERBS)
def test_every_flag_is_documented(verb, monkeypatch):
    monkeypatch.setattr(cli, "run", lambda parser, *_: parser)
    parser = importlib.import_module(f"exrec_jax.{verb}").main([])
    flags = {
        each.option_strings[-1] for each in parser._actions if each.option_strings and each.help != argparse.SUPPRESS
    }
    assert undocumented(flags) == set()


def test_every_public_name_is_documented():
    assert undocumented(exrec_jax.__all__) == set()
