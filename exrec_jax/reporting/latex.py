"""Tables as LaTeX in plain ASCII that needs no package, whatever characters the names hold."""

import re
from collections.abc import Sequence

from pylatexenc import latexencode

from exrec_jax.reporting.tables import ResultsTable
from exrec_jax.text import printable

# pylatexenc also knows commands that need a package, such as those for Cyrillic. These need none.
_IN_STANDARD_FONTS = re.compile("(?![ÐÞðþĄąĐđĘęĮįŉŊŋŲų])[ -~¡-žΑ-Ωα-ω–—‘’“”†‡•…€™]")
_TABLE = latexencode.get_builtin_uni2latex_dict()
_OWN_RULES = [
    # After the \\ that ends a row, a bare bracket or star would be read as its argument.
    (r"[][*`]", r"{\g<0>}"),
    (r"-(?=-)", "-{}"),
    (r"\|", r"\\textbar{}"),
    ("†", r"$^\\dagger$"),
    # The standard fonts have only English quotation marks, and would print any straight one as closing.
    (r'[«„]|(?<![^\s(\[])"', "{``}"),
    ("»", "''"),
    ("[‹‚]", "{`}"),
    ("›", "'"),
]
_ENCODER = latexencode.UnicodeToLatexEncoder(
    conversion_rules=[
        latexencode.UnicodeToLatexConversionRule(
            latexencode.RULE_REGEX, [(re.compile(pattern), command) for pattern, command in _OWN_RULES]
        ),
        latexencode.UnicodeToLatexConversionRule(
            latexencode.RULE_DICT, {code: _TABLE[code] for code in _TABLE if _IN_STANDARD_FONTS.match(chr(code))}
        ),
    ],
    unknown_char_policy=lambda char: f"{{[}}U+{ord(char):04X}{{]}}",
    unknown_char_warning=False,
)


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
    return _ENCODER.unicode_to_latex(printable(text))
