"""The items' titles, from a column of the reviews; and those, descriptions, categories and groups from a catalogue."""

import itertools
import logging
import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from exrec_jax.data.readers.columns import usual_names
from exrec_jax.data.readers.records import read_records
from exrec_jax.data.readers.rows import bare
from exrec_jax.data.readers.values import as_label, as_text, is_gap
from exrec_jax.system.errors import InputError
from exrec_jax.system.storage import PathLike
from exrec_jax.text.cleaning import without_markup

log = logging.getLogger(__name__)

_CATALOG_IDS = ["id", "handle", "variantsku", "appid", "gameid", "gmapid", "code", "ean", "upc", "gtin"]
# In their bare spelling, the likeliest first.
_FIELDS = {
    "description": "description productdescription itemdescription bodyhtml descriptionhtml longdescription body "
    "shortdescription summary overview synopsis",
    "category": "category itemcategory categoryname productcategory categories maincategory producttype genre "
    "genres type",
    "group": "group itemgroupid groupid productgroupid parentasin parentsku parentid parentproductid parent handle "
    "producthandle",
}
_ROWS_FOR_COLUMNS = 100


def _as_title(cell: Any) -> str:
    return " ".join(without_markup(as_text(cell)).split())


def _as_words(cell: Any, separator: str = " ") -> str:
    """Amazon's descriptions and categories are lists."""
    return separator.join(filter(None, map(_as_title, cell))) if isinstance(cell, list) else _as_title(cell)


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
    """A table of items. It may have several columns of IDs, and the reviews and events show which of them they use."""

    def __init__(self, path: PathLike) -> None:
        id_names = usual_names("item") + _CATALOG_IDS
        title_names = sorted(usual_names("title"), key=lambda name: not name.endswith(("title", "name")))
        usual = {"title": title_names} | {field: names.split() for field, names in _FIELDS.items()}
        records = (record for _, record in read_records(path, [*id_names, *itertools.chain(*usual.values())]))
        head = list(itertools.islice(records, _ROWS_FOR_COLUMNS))
        columns = dict.fromkeys(name for record in head for name in record)
        self._fields = {field: found for field, names in usual.items() if (found := _ranked(columns, names))}
        title = self._fields["title"] = self._fields.get("title", [])[:1]
        self._ids = [name for name in _ranked(columns, id_names) if name not in title]
        if not self._ids or not set(itertools.chain(*self._fields.values())).difference(self._ids[:1]):
            raise InputError(
                f"--items needs a table with a column of IDs and one of titles, and {path} has "
                f"{', '.join(map(repr, list(columns)[:30])) or 'no rows'}. Name the two `item` and `title`; "
                "`description`, `category` and `group` are read too."
            )
        readers = dict.fromkeys([*self._ids, *self._fields.get("group", ())], as_label) | dict.fromkeys(
            title, _as_title
        )
        readers |= dict.fromkeys(self._fields.get("description", ()), _as_words)
        readers |= dict.fromkeys(self._fields.get("category", ()), lambda cell: _as_words(cell, " > "))
        self._path, self._cells = path, {name: list[str]() for name in readers}
        for record in itertools.chain(head, records):
            for name, read in readers.items():
                self._cells[name].append(read(record.get(name)))

    def ids(self) -> set[str]:
        return {name for column in self._ids for name in self._cells[column]} - {""}

    def describe(self, reviewed: Collection[str], ordered: Collection[str] = ()) -> dict[str, dict[str, str]]:
        """Maps "title" and each of `DETAILS` to what the items have of it, also those that are new.

        Where the events go by another column of IDs than the reviews, a row's two IDs are one product.
        """
        columns = [self._column_of(items) for items in (reviewed or ordered, ordered or reviewed)]
        if not set(ordered).intersection(self._cells[columns[1]]):
            columns[1] = columns[0]
        ids, others = (self._cells[column] for column in columns)
        found = {field: self._values(field, ids) for field in ("title", "description", "category")}
        found["group"] = groups = self._groups(columns[0])
        for item, other in zip(ids, others, strict=True):
            if item and other and item != other:
                groups.setdefault(other, groups.setdefault(item, item))
        titled = {groups[item] for item in found["title"] if item in groups}
        items = {*reviewed, *ordered}
        missing = sorted(item for item in items - found["title"].keys() if groups.get(item) not in titled)
        if missing and self._fields["title"]:
            log.warning(
                "Warning: %s has no title for %s of the %s items, such as %r, among the IDs in its column %r.",
                *(self._path, f"{len(missing):,}", f"{len(items):,}", missing[0], columns[0]),
            )
        return found

    def _column_of(self, items: Collection[str]) -> str:
        """If it makes no difference, a column of groups gives way to one of their members."""
        known, groups = set(items), self._fields.get("group", ())
        return max(self._ids, key=lambda name: (len(known.intersection(self._cells[name])), name not in groups))

    def _values(self, field: str, ids: Sequence[str], but: str = "") -> dict[str, str]:
        """Each item's first value, in the likeliest column that has any."""
        column = next((name for name in self._fields.get(field, ()) if name != but and any(self._cells[name])), None)
        values: dict[str, str] = {}
        for item, value in zip(ids, self._cells[column], strict=True) if column else ():
            if item and value and (field == "title" or not is_gap(value)):
                values.setdefault(item, value)
        return values

    def _groups(self, column: str) -> dict[str, str]:
        """A `parent` may be a row of its own, as in WooCommerce, and then stands for the group."""
        ids = self._cells[column]
        groups = self._values("group", ids, but=column)
        if not any("parent" in name for name in self._fields.get("group", ())[:1]):
            return groups
        rows = {
            name: item
            for each in self._ids
            if "parent" not in each
            for name, item in zip(self._cells[each], ids, strict=True)
            if item
        }
        named = {item: parent.removeprefix("id:") for item, parent in groups.items() if parent != "0"}
        parents = {rows[parent]: rows[parent] for parent in named.values() if parent in rows}
        return parents | {item: rows.get(parent, parent) for item, parent in named.items()}


def _ranked(columns: Iterable[str], names: list[str]) -> list[str]:
    return sorted((column for column in columns if bare(column) in names), key=lambda c: names.index(bare(c)))
