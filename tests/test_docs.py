import pathlib
import re

import pytest

from exrec_jax.config import loading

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
