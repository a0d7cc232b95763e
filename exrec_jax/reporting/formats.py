"""Tables as Markdown, which also reads well in a terminal; as CSV; and as ASCII LaTeX that needs no package."""

import csv
import io
import math
import re
from collections.abc import Sequence
from typing import Any

from pylatexenc import latexencode
from tabulate import SEPARATING_LINE, tabulate

from exrec_jax.evaluation.metrics.registry import METRICS
from exrec_jax.reporting.comparison import Comparison, SystemScores
from exrec_jax.reporting.published import DATA_SETS, Publication
from exrec_jax.reporting.tables import NO_VALUE, Cell, ResultsTable, Score, arrow, sees_label
from exrec_jax.text.words import printable

# An underscore inside a word starts no emphasis, so names like small_peter stay as they are.
_MARKUP = re.compile(r"[\\|*`\[\]<>&~$]|(?<![^\W_])_|_(?![^\W_])")
_LABELS = ("run", "sees", "source", "protocol", "history", "item_history", "runs", "rows")
_PARTS = ("", "_std", "_diff", "_low", "_high", "_p")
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
_ARROWS = {"↑": r"$\uparrow$", "↓": r"$\downarrow$", "": ""}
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


def to_markdown(tables: Sequence[ResultsTable]) -> str:
    blocks = []
    for table in tables:
        rows = [[_escape_markdown(str(cell)) for cell in row] for group in table.groups for row in group]
        alignment = ["left"] * table.labels + ["right"] * (len(table.header) - table.labels)
        header = list(map(_escape_markdown, table.header))
        caption = _escape_markdown(f"{table.caption} {table.plain_legend}".strip())
        blocks += [tabulate(rows, header, "pipe", disable_numparse=True, colalign=alignment), caption]
    return "\n\n".join(blocks) + "\n"


def _escape_markdown(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text))


def to_csv(comparison: Comparison, publications: Sequence[Publication] = ()) -> str:
    """Returns one table with one number in each cell."""
    published = [name for each in publications for name in each.metrics.split()]
    metrics = list(dict.fromkeys(comparison.metrics + published))
    whole = {"protocol": comparison.result["protocol"], **dict.fromkeys(["history", *comparison.breakdowns], "all")}
    rows = [whole | _csv_row(line, metrics) for line in comparison.lines]
    for column, lines in comparison.breakdowns.items():
        rows += [whole | _csv_row(line, metrics) | {column: line.band} for line in lines]
    rows += [whole | _csv_row(line, comparison.ranking_metrics) for line in comparison.rankers]
    metrics += comparison.ranking_metrics
    for publication in publications:
        for name, sees, figures in publication.systems:
            pairs = zip(publication.metrics.split(), figures.split(), strict=True)
            source = f"{publication.source}, on {DATA_SETS[publication.data_set]}"
            row = whole | {"run": name, "sees": sees, "source": source, "protocol": "as published"}
            rows.append(row | {metric: float(figure) for metric, figure in pairs if figure != NO_VALUE})
    used = {key for row in rows for key in row} | set(metrics)
    columns = [*_LABELS, *(name + part for name in metrics for part in _PARTS), "text_ppl_vocabulary"]
    text = io.StringIO()
    writer = csv.DictWriter(text, [column for column in columns if column in used], lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: safe_cell(value) for key, value in row.items()} for row in rows)
    return text.getvalue()


def _csv_row(line: SystemScores, metrics: Sequence[str]) -> dict[str, Any]:
    source = "floor" if line.is_floor else "measured"
    row = {"run": line.name, "sees": sees_label(line.sees), "source": source, "runs": line.runs, "rows": line.rows}
    for name in metrics:
        values = [line.means.get(name), line.deviations.get(name)]
        if gap := line.differences.get(name):
            values += [gap.value, gap.low, gap.high, gap.p]
        row |= {name + part: value for part, value in zip(_PARTS, values, strict=False) if value is not None}
    if "text_ppl" in row:
        row["text_ppl_vocabulary"] = line.vocabulary
    return row


def safe_cell(value: Any) -> Any:
    if not isinstance(value, str):
        return round(value, 6)
    text = printable(value)
    # A spreadsheet would run such a cell as a formula.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def to_latex(tables: Sequence[ResultsTable]) -> str:
    return "\n".join(map(_latex_table, tables))


def _latex_table(table: ResultsTable) -> str:
    caption = f"{table.caption} {table.legend}".strip()
    if any(name.startswith("rouge") for name in table.header):
        caption += " R1, R2 and RL are ROUGE-1, 2 and L."
    lines = [
        r"\begin{table*}",
        # The short caption keeps users' text out of the list of tables.
        rf"\caption[Results]{{{_escape_latex(caption)}}}",
        rf"\label{{tab:{table.key}}}",
        r"\centering\scriptsize\setlength{\tabcolsep}{3pt}\renewcommand{\arraystretch}{1.2}",
    ]
    for columns in _blocks(table):
        lines += [r"\sbox0{%", _tabular(table, columns), "}% Shrinks to the line's width, given graphicx:", *_FITTED]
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


def _tabular(table: ResultsTable, columns: Sequence[int]) -> str:
    rows = [row for group in table.groups for row in group]
    widest = {at: _widest([row[at] for row in rows]) for at in columns}
    header = [_escape_latex(_title(table.header[at])) + _ARROWS[arrow(table.header[at])] for at in columns]
    body: list[Any] = []
    for group in table.groups:
        body += [SEPARATING_LINE, *([_latex_cell(row[at], widest[at]) for at in columns] for row in group)]
    alignment = ["left" if at < table.labels else "right" for at in columns]
    return tabulate(body[1:], header, "latex_raw", disable_numparse=True, colalign=alignment) + "%"


def _title(column: str) -> str:
    if column in METRICS and METRICS[column].title:
        return METRICS[column].title
    return "Model" if column == "run" else column.replace("_", " ").capitalize()


def _widest(column: Sequence[Cell]) -> Score:
    scores = [Score(""), *(cell for cell in column if isinstance(cell, Score))]
    return Score("", max((each.deviation for each in scores), key=len), stars=max(each.stars for each in scores))


def _latex_cell(cell: Cell, widest: Score) -> str:
    """An unseen deviation and unseen stars pad a figure to its column's `widest`, so that the digits line up."""
    if isinstance(cell, str):
        text = "--" if cell == NO_VALUE else _escape_latex(cell)
        padding = _trailing(widest.deviation, widest.stars)
    else:
        mean = _PLACES[cell.place] % cell.mean.replace("-", "$-$")
        text = mean + _escape_latex(cell.footnote) + _trailing(cell.deviation, cell.stars)
        padding = _trailing("" if cell.deviation else widest.deviation, widest.stars.removeprefix(cell.stars))
    return text + rf"\hphantom{{{padding}}}" * bool(padding)


def _trailing(deviation: str, stars: str) -> str:
    return rf"{{\tiny$\pm${deviation}}}" * bool(deviation) + f"$^{{{stars}}}$" * bool(stars)


def _escape_latex(text: str) -> str:
    return _ENCODER.unicode_to_latex(printable(text))
