"""The items' titles, from a column of the reviews or from a catalogue."""

import itertools
import logging
import re
from collections.abc import Collection, Iterable
from typing import Any

from exrec_jax.data.readers.columns import usual_names
from exrec_jax.data.readers.records import read_records
from exrec_jax.data.readers.rows import bare
from exrec_jax.data.readers.values import as_label, as_text
from exrec_jax.system.errors import InputError
from exrec_jax.system.storage import PathLike
from exrec_jax.text.cleaning import without_markup

log = logging.getLogger(__name__)

_CATALOG_IDS = ["id", "handle", "variantsku", "appid", "gameid", "gmapid", "code", "ean", "upc", "gtin"]
_ROWS_FOR_COLUMNS = 100


def _as_title(cell: Any) -> str:
    return " ".join(without_markup(as_text(cell)).split())


def names_items(column: str) -> bool:
    """Whether the name says whose title it is. A bare `title` is more often the review's headline."""
    return bool(re.fullmatch(r".+(title|name)", bare(column)))


class Titles:
    """Keeps each item's first title. A doubtful column counts if an item's rows agree on it, and items differ."""

    def __init__(self) -> None:
        self._sure: dict[str, str] = {}
        self._doubtful: dict[str, str] = {}
        self._agreeing = self._differing = 0
        self._column: str | None = None

    def add(self, item: str, cell: Any, column: str, *, sure: bool) -> None:
        if (sure and item in self._sure) or not (text := as_text(cell)):
            return
        if sure:
            self._sure[item] = text
        elif item in self._doubtful:
            self._agreeing += self._doubtful[item] == text
            self._differing += self._doubtful[item] != text
        else:
            self._doubtful[item], self._column = text, column

    def settle(self) -> tuple[dict[str, str], str | None]:
        """Returns the titles, and the doubtful column if it proved to hold some."""
        distinct = len(set(self._doubtful.values()))
        proved = self._agreeing >= max(5, 10 * self._differing) and distinct > max(1, len(self._doubtful) / 2)
        if proved:
            log.info("The column %r holds the items' titles, since it is the same in an item's reviews.", self._column)
        found = (self._doubtful if proved else {}) | self._sure
        titles = {item: title for item, cell in found.items() if (title := _as_title(cell))}
        return titles, self._column if proved else None


class Catalog:
    """A table of items. It may have several columns of IDs, and the reviews show which of them they use."""

    def __init__(self, path: PathLike) -> None:
        id_names = usual_names("item") + _CATALOG_IDS
        title_names = sorted(usual_names("title"), key=lambda name: not name.endswith(("title", "name")))
        records = (record for _, record in read_records(path, id_names + title_names))
        head = list(itertools.islice(records, _ROWS_FOR_COLUMNS))
        columns = dict.fromkeys(name for record in head for name in record)
        title = next(iter(_ranked(columns, title_names)), None)
        self._ids: dict[str, list[str]] = {name: [] for name in _ranked(columns, id_names) if name != title}
        if title is None or not self._ids:
            raise InputError(
                f"--items needs a table with a column of IDs and one of titles, and {path} has "
                f"{', '.join(map(repr, list(columns)[:30])) or 'no rows'}. Name the two `item` and `title`."
            )
        self._path, self._titles = path, []
        for record in itertools.chain(head, records):
            if found := _as_title(record.get(title)):
                self._titles.append(found)
                for name, ids in self._ids.items():
                    ids.append(as_label(record.get(name)))

    def titles(self, items: Collection[str]) -> dict[str, str]:
        """Also has the items that nobody has reviewed yet."""
        reviewed = set(items)
        column = max(self._ids, key=lambda name: len(reviewed.intersection(self._ids[name])))
        titles: dict[str, str] = {}
        for item, title in zip(self._ids[column], self._titles, strict=True):
            titles.setdefault(item, title)
        titles.pop("", None)
        if missing := sorted(reviewed - titles.keys()):
            log.warning(
                "Warning: %s has no title for %s of the %s items, such as %r, among the IDs in its column %r.",
                *(self._path, f"{len(missing):,}", f"{len(reviewed):,}", missing[0], column),
            )
        return titles


def _ranked(columns: Iterable[str], names: list[str]) -> list[str]:
    return sorted((column for column in columns if bare(column) in names), key=lambda c: names.index(bare(c)))
