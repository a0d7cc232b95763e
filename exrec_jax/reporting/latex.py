"""Tables as LaTeX in plain ASCII that needs no package, whatever characters the names hold."""

import unicodedata
from collections.abc import Sequence

from exrec_jax.reporting.tables import ResultsTable
from exrec_jax.text import printable

_COMMANDS = {
    **{char: f"\\{char}" for char in "#$%&_{}"},
    # After the \\ that ends a row, a bare bracket or star would be read as its argument.
    **{char: f"{{{char}}}" for char in "[]*`"},
    **{
        char: f"\\{name}{{}}"
        for char, name in {
            "\\": "textbackslash",
            "^": "textasciicircum",
            "~": "textasciitilde",
            "<": "textless",
            ">": "textgreater",
            "|": "textbar",
            **dict(zip("ßæÆœŒøØłŁ", ("ss", "ae", "AE", "oe", "OE", "o", "O", "l", "L"), strict=True)),
        }.items()
    },
    '"': "''",
    "±": r"$\pm$",
    "†": r"$^\dagger$",
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030c\u0327", "`'^~=u.\"rvc", strict=True))


def to_latex(tables: Sequence[ResultsTable]) -> str:
    return "\n".join(map(_table, tables))


def _table(table: ResultsTable) -> str:
    columns = "l" * table.labels + "r" * (len(table.header) - table.labels)
    lines = [
        r"\begin{table*}",
        r"\centering\scriptsize\setlength{\tabcolsep}{3pt}",
        rf"\begin{{tabular}}{{{columns}}}",
        r"\hline",
    ]
    for group in [[table.header], *table.groups]:
        lines += [" & ".join(map(_escape, row)) + r" \\" for row in group] + [r"\hline"]
    # The short caption keeps users' text out of the list of tables.
    lines += [r"\end{tabular}", rf"\caption[Results]{{{_escape(table.caption)}}}", r"\end{table*}", ""]
    return "\n".join(lines)


def _escape(text: str) -> str:
    escaped = "".join(map(_character, unicodedata.normalize("NFC", printable(text))))
    return escaped.replace("--", "-{}-").replace("--", "-{}-")


def _character(char: str) -> str:
    if char in _COMMANDS or char.isascii():
        return _COMMANDS.get(char, char)
    letter, *marks = list(unicodedata.normalize("NFD", char))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
    # pdfLaTeX stops at a character that its fonts lack.
    return f"{{[}}U+{ord(char):04X}{{]}}"
