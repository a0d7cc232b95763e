"""Tables as GitHub-flavoured Markdown, aligned so that they also read well in a terminal."""

import re
from collections.abc import Sequence

from tabulate import tabulate

from exrec_jax.reporting.tables import ResultsTable
from exrec_jax.text.words import printable

# An underscore inside a word starts no emphasis, so names like small_peter stay as they are.
_MARKUP = re.compile(r"[\\|*`\[\]<>&~$]|(?<![^\W_])_|_(?![^\W_])")


def to_markdown(tables: Sequence[ResultsTable]) -> str:
    blocks = []
    for table in tables:
        rows = [[_escape(str(cell)) for cell in row] for group in table.groups for row in group]
        alignment = ["left"] * table.labels + ["right"] * (len(table.header) - table.labels)
        header = list(map(_escape, table.header))
        caption = _escape(f"{table.caption} {table.plain_legend}".strip())
        blocks += [tabulate(rows, header, "pipe", disable_numparse=True, colalign=alignment), caption]
    return "\n\n".join(blocks) + "\n"


def _escape(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text))
