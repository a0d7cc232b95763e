"""Tables as LaTeX in plain ASCII that needs no package, whatever characters the names hold."""

import math
import re
from collections.abc import Sequence

from pylatexenc import latexencode

from exrec_jax.reporting.tables import NO_VALUE, Cell, ResultsTable, Score, arrow
from exrec_jax.text.words import printable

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
    (r'(?<![^\s(\[])["“]', "``"),
    (r"(?<![^\s(\[\"“])['‘](?=\w)", "{`}"),
    (r'[«„“]|(?<=[=:/_-])"(?=\w)', "{``}"),
    ("[’](?![’'\"”])", "'"),
    ("[»”]", "''"),
    ("[‹‚]", "{`}"),
    ("›", "'"),
]
_TITLES = {
    **{f"bleu{order}": f"BLEU-{order}" for order in "14"},
    **{f"rouge{kind}_{part}": f"R{kind}-{part}".upper() for kind in "12l" for part in "prf"},
    **{name: name.upper() for name in ("meteor", "usr", "fmr", "fcr", "div", "rmse", "mae")},
    **{"text_ppl": "PPL", "word_ppl": "Word PPL", "ndcg10": "NDCG@10", "recall10": "Recall@10", "run": "Model"},
}
_ARROWS = {"↑": r"$\uparrow$", "↓": r"$\downarrow$", "": ""}
_DIFFERENCE = re.compile(r"[-+][\d.]+ \([-+\d., ]+\) p=[\d.]+")
_PLACES = {1: r"\textbf{%s}", 2: r"\underline{%s}", None: "%s"}
# In \scriptsize, about as many characters as a sheet of paper is wide, counting two for the gap between columns.
_MOST_CHARACTERS = 140
_FITTED = (
    r"\ifdim\wd0>\linewidth\ifdefined\resizebox\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi",
    r"\par\smallskip\makebox[\linewidth]{\usebox0}\par",
)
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
    caption = f"{table.caption} {table.legend}".strip()
    if any(name.startswith("rouge") for name in table.header):
        caption += " R1, R2 and RL are ROUGE-1, 2 and L."
    lines = [
        r"\begin{table*}",
        # The short caption keeps users' text out of the list of tables.
        rf"\caption[Results]{{{_escape(caption)}}}",
        rf"\label{{tab:{table.key}}}",
        r"\centering\scriptsize\setlength{\tabcolsep}{3pt}\renewcommand{\arraystretch}{1.2}",
    ]
    for columns in _blocks(table):
        lines += [r"\sbox0{%", *_tabular(table, columns), "}% Shrinks to the line's width, given graphicx:", *_FITTED]
    return "\n".join([*lines, r"\end{table*}", ""])


def _blocks(table: ResultsTable) -> list[list[int]]:
    """Deals the columns of a table too wide for any page into even blocks, each of which repeats the labels."""
    rows = [list(map(_title, table.header)), *(row for group in table.groups for row in group)]
    widths = [2 + max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    labels, figures = list(range(table.labels)), range(table.labels, len(widths))
    room = _MOST_CHARACTERS - min(sum(widths[: table.labels]), _MOST_CHARACTERS // 2)
    blocks = [labels]
    for count in range(1, len(figures) + 1):
        size = math.ceil(len(figures) / count)
        blocks = [[*labels, *figures[start : start + size]] for start in range(0, len(figures), size)]
        if all(sum(widths[column] for column in block[table.labels :]) <= room for block in blocks):
            break
    return blocks


def _tabular(table: ResultsTable, columns: Sequence[int]) -> list[str]:
    rows = [row for group in table.groups for row in group]
    widest = {at: _widest([row[at] for row in rows]) for at in columns}
    header = [_escape(_title(table.header[at])) + _ARROWS[arrow(table.header[at])] for at in columns]
    lines = [rf"\begin{{tabular}}{{{''.join('lr'[at >= table.labels] for at in columns)}}}", r"\hline"]
    for group in [
        [header],
        *([[_cell(row[at], widest[at]) for at in columns] for row in group] for group in table.groups),
    ]:
        lines += [" & ".join(row) + r" \\" for row in group] + [r"\hline"]
    return [*lines, r"\end{tabular}%"]


def _title(column: str) -> str:
    return _TITLES.get(column, column.capitalize())


def _widest(column: Sequence[Cell]) -> Score:
    scores = [Score(""), *(cell for cell in column if isinstance(cell, Score))]
    return Score("", max((each.deviation for each in scores), key=len), stars=max(each.stars for each in scores))


def _cell(cell: Cell, widest: Score) -> str:
    """An unseen deviation and unseen stars pad a figure to its column's `widest`, so that the digits line up."""
    if isinstance(cell, str):
        text = "--" if cell == NO_VALUE else _minus(cell) if _DIFFERENCE.fullmatch(cell) else _escape(cell)
        padding = _trailing(widest.deviation, widest.stars)
    else:
        text = _PLACES[cell.place] % _minus(cell.mean) + _escape(cell.footnote) + _trailing(cell.deviation, cell.stars)
        padding = _trailing("" if cell.deviation else widest.deviation, widest.stars.removeprefix(cell.stars))
    return text + rf"\hphantom{{{padding}}}" * bool(padding)


def _trailing(deviation: str, stars: str) -> str:
    return rf"{{\tiny$\pm${deviation}}}" * bool(deviation) + f"$^{{{stars}}}$" * bool(stars)


def _minus(figures: str) -> str:
    return figures.replace("-", "$-$")


def _escape(text: str) -> str:
    return _ENCODER.unicode_to_latex(printable(text))
