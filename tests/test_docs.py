import pathlib
import re
import sys
import types

import pytest

import exrec_jax
from exrec_jax.config import loading
from exrec_jax.models import registry
from tests import tiny

ROOT = pathlib.Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_every_config_key_is_documented():
    text = "".join(page.read_text() for page in PAGES)
    keys = {key for name in loading.shipped() for key in loading.keys_of(loading.load_config(name))}
    assert {key for key in keys if not re.search(rf"`(model\.)?{key.removeprefix('model.')}[`=]", text)} == set()


def test_the_example_model_trains_and_explains(tiny_corpus, tmp_path, monkeypatch):
    module = types.ModuleType("bigram")
    monkeypatch.setitem(sys.modules, "bigram", module)
    exec(re.findall(r"```python\n(.*?)```", (ROOT / "docs/adding-a-model.md").read_text(), re.DOTALL)[0], vars(module))
    monkeypatch.setitem(registry.registered(), "bigram", module.CONFIG)
    result = exrec_jax.train_model(tiny.settings("bigram"), data=tiny_corpus, workdir=tmp_path)
    explainer = exrec_jax.load(tmp_path)
    assert result["scores"]["text_ppl"] < explainer._answerer._assets.dimensions.vocabulary
    assert explainer.explain("u1", "i1").text
