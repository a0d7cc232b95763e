"""Tells the reviews that a shop has withheld from its customers, by whatever columns its export has for that."""

import logging
import re
from collections.abc import Iterable, Mapping
from typing import Any

from exrec_jax.data.readers.rows import bare
from exrec_jax.data.readers.values import as_text, parse_yes_or_no

log = logging.getLogger(__name__)

_PREFIX = "(?:review|comment)?(?:is)?"
_STATUS = re.compile(_PREFIX + r"(?:(?:moderation|approval|publish|publication)(?:status|state)?|status(?:code)?)")
# `state` may as well be Ohio, or `visibility` a number.
_MAYBE_STATUS = re.compile(_PREFIX + "(?:state|visibility|curated)")
_SHOWN_IF_TRUE = re.compile(_PREFIX + "(?:published|approved|visible)")
_SHOWN_IF_FALSE = re.compile(_PREFIX + "(?:spam|hidden|deleted|removed|rejected|unpublished|pending|trashed)")
_WITHHELD = re.compile(
    r"(?:auto|markedas|flaggedas|post)?(?:reject|spam|pending|awaiting|trash|delete|remove|declin|denied|block|hidden"
    r"|draft|flagged|archived|private|disabled|inactive|fraud|fake|refused|banned|suspended|withdrawn|withheld|waiting"
    r"|(?:un|not|dis)(?:publish|approv|moderat|yet)|(?:in|under|needs)(?:review|moderation|approval)|(?:on)?hold|held"
    r"|abgelehnt|ausstehend|rejet|refusé|enattente|rechazad|pendiente|rifiutat|inattesa)"
)
_SHOWN = re.compile(r"(?:auto)?(?:approve|publi|accept|active|live|visible|verified|enabled|posted|ok$|$)")
_VALUES_SHOWN = 5


class Moderation:
    """`chosen` is the column that --columns names for the status: None to find them, and empty for none."""

    def __init__(self, chosen: str | None) -> None:
        self._chosen = chosen
        self._withheld: dict[tuple[str, str], int] = {}
        self._unknown: list[tuple[str, str]] = []

    def columns(self, names: Iterable[str], roles: Mapping[str, str]) -> list[str]:
        if self._chosen is not None:
            return [roles["status"]] if self._chosen else []
        kinds = (_STATUS, _MAYBE_STATUS, _SHOWN_IF_TRUE, _SHOWN_IF_FALSE)
        return [name for name in names if name not in roles.values() and any(k.fullmatch(bare(name)) for k in kinds)]

    def withholds(self, record: Mapping[str, Any], columns: Iterable[str]) -> bool:
        for column in columns:
            cell = column, as_text(record.get(column))[:40]
            if cell in self._withheld or self._is_withheld(*cell):
                self._withheld[cell] = self._withheld.get(cell, 0) + 1
                return True
        return False

    def _is_withheld(self, column: str, value: str) -> bool:
        name, word, flag = bare(column), bare(value), parse_yes_or_no(value)
        if flag is not None:
            is_flag = self._chosen or not _MAYBE_STATUS.fullmatch(name)
            return bool(is_flag) and flag == bool(_SHOWN_IF_FALSE.fullmatch(name))
        if _WITHHELD.match(word):
            return True
        unknown = (self._chosen or _STATUS.fullmatch(name)) and not _SHOWN.match(word)
        if unknown and (column, value) not in self._unknown and len(self._unknown) < _VALUES_SHOWN:
            self._unknown.append((column, value))
        return False

    def report(self) -> None:
        if self._withheld:
            log.info(
                "%s reviews are dropped as not published: %s. --columns status= keeps them.",
                f"{sum(self._withheld.values()):,}",
                _listed(list(self._withheld)[:_VALUES_SHOWN]),
            )
        if self._unknown:
            log.warning(
                "Warning: reviews of an unknown status are kept: %s. Remove any that customers should not see.",
                _listed(self._unknown),
            )


def _listed(cells: Iterable[tuple[str, str]]) -> str:
    return ", ".join(f"{column}={value!r}" for column, value in cells)
