import shutil
import subprocess

import pytest

from exrec_jax.reporting.formats import to_latex
from exrec_jax.reporting.tables import ResultsTable


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ('the "best" run', "the ``best'' run"),
        ("“a” and 'b', it's", "``a'' and {`}b', it's"),
        ('k="v"', "k={``}v''"),
        ("«beau»", "{``}beau''"),
        ("a_b 5% R&D", r"a\_b 5\% R\&D"),
        ("cafe\u0301", r"caf\'e"),
        ("β=1", r"\ensuremath{\beta}=1"),
        ("я模", "{[}U+044F{]}{[}U+6A21{]}"),
        ("[a]---b", "{[}a{]}-{}-{}-b"),
    ],
)
def test_a_name_is_written_as_it_reads(name, expected):
    lines = to_latex([ResultsTable(["run"], [[[name]]], 1, "")]).splitlines()
    assert expected in [line.removesuffix(r"\\").strip() for line in lines]


def test_any_letter_or_sign_compiles_without_a_package(tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex: apt-get install texlive-latex-base")
    every = "".join(map(chr, [*range(0x20, 0x500), *range(0x2000, 0x2300)]))
    rows = [[every[start : start + 64]] for start in range(0, len(every), 64)]
    body = to_latex([ResultsTable(["run"], [rows], 1, every[:96])])
    (tmp_path / "t.tex").write_text(
        f"\\documentclass{{article}}\\begin{{document}}\n{body}\\end{{document}}\n", "ascii"
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "t.tex"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert result.returncode == 0, result.stdout[-2000:]
    assert "Missing character" not in (tmp_path / "t.log").read_text(errors="replace")
