"""Tells the rows that customers may see from those that a shop withholds, and from rows that are no reviews at all.

A column that seems to say which is which, in values that are not understood, stops the reading.
"""

import functools
import logging
import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from exrec_jax.data.preparing import drops as reasons
from exrec_jax.data.preparing.reviews import State
from exrec_jax.data.readers.columns import find_chosen
from exrec_jax.data.readers.dates import parse_time
from exrec_jax.data.readers.errors import NeedsPrepareOption
from exrec_jax.data.readers.rows import bare, column_key
from exrec_jax.data.readers.sources import Conventions, ReviewTable
from exrec_jax.data.readers.values import as_label, as_text, is_gap, parse_rating, parse_thumb, parse_yes_or_no
from exrec_jax.system.errors import InputError

log = logging.getLogger(__name__)


def _named(names: str) -> Callable[[str], object]:
    pattern = re.compile(rf"(?:reviews?|comment)?(?:is)?(?:{names})")
    return lambda column: pattern.fullmatch(bare(column))


_TAKEN_DOWN = "spam|deleted|removed|rejected|trashed|blocked"
_is_status = _named(
    r"(?:(?:moderation|approval|publish|publication|status|statut|freigabe)(?:status|state|result)?|state(?=id))"
    r"(?:id|code)?(?<!publication)(?<!publicationid)"
)
# These may as well be Ohio, or say whether a name is shown, so their values must bear them out.
_may_be_status = _named(
    r"(?!.*(?:order|pay|ship|deliver|stock|marital|verif|purchase|repl|respon|product|item|customer|user|author|account"
    r"|member|viewer|sync|address|name|publisher|moderator|by$))"
    r".*(?:stat[eou]|estado|[eé]tat|moderat|approv|publish|visib|curated|spam|workflow).*"
)
_is_shown_if_true = _named(
    "(?:publish(?:ed)?|approved?|accepted|visible|public|live|online|active|enabled|validated?|shown?|display(?:ed)?"
    "|freigegeben)(?:(?:on|in)(?:site|website|store|shop|storefront|widget))?"
)
_is_shown_if_false = _named(f"{_TAKEN_DOWN}|hidden|hide|unpublished|pending|private|draft|disabled|archived|flagged")
_is_dated_takedown = _named(f"(?:{_TAKEN_DOWN}|hidden|unpublished)(?:at|on|date)")
_is_dated_approval = _named("approved(?:at|on|date)")
_STATES = {
    State.WAITING: re.compile(
        r"pending|awaiting|waiting|draft|flagged|(?:not)yet|(?:un|not)moderat|(?:in|under|needs)(?:review|moderation|"
        r"approval)|(?:on)?hold|held|ausstehend|enattente|pendiente|inattesa"
    ),
    State.HIDDEN: re.compile(
        r"hidden|archived|private|disabled|inactive|suspended|withheld|(?:un|not)(?:publi|approv)"
    ),
    State.REJECTED: re.compile(
        r"(?:auto|markedas|flaggedas|post)?(?:reject|spam|trash|delete|remove|declin|denied|block|fraud|fake|refused"
        r"|banned|withdrawn|disapprov|abgelehnt|rejet|refusé|rechazad|rifiutat)"
    ),
    State.PUBLISHED: re.compile(
        r"(?:auto)?(?:approved?|publish(?:ed)?|public|accepted|active|live|visible|verified|enabled|posted|ok|featured"
        r"|freigegeben|veröffentlicht|publiée?|approuvée?|publicad[oa]|aprobad[oa]|approvat[oa])?$"
    ),
}
# Words that give a column away, whatever its name.
_MODERATED = re.compile("spam|rejected|trash|(?:un|not|dis)?(?:published|approved)|awaitingmoderation")

_is_parent = _named("(?:parent|(?:in)?replyto|responseto)(?:review|comment)?(?:id)?")
_is_reply_flag = _named(
    "(?:owner|merchant|seller|shop|store|admin|staff)?(?:reply|response)|merchant|seller|admin|staff|owner"
)
_is_kind = _named("(?:record|entry|row|content|post|author|user|reviewer)?(?:type|kind|role|scope)|postedby|writtenby")
_REPLY = re.compile(
    r"(?:owner|merchant|seller|shop|store)?(?:reply|response|answer)|question|pingback|trackback|ordernote"
    r"|(?:shop|store)(?:owner|manager)|merchant|seller|admin(?:istrator)?|staff"
)
# With a rating, an owner is one of the product, and a comment is a review.
_REPLY_IF_UNRATED = ("owner", "comment", "note", "host", "shop", "store")
_OF_THE_SHOP = re.compile(
    r"(?:^|[\W_])(?:(?:web)?site|shop|store|company|service|merchant|seller)[\W_]?reviews?$|^[\W_]*(?:web)?site[\W_]*$",
    re.IGNORECASE,
)
_VALUES_SHOWN = 5


def parse_keep(keep: str | Iterable[str] | Mapping[str, Any] | None) -> dict[str, list[str]]:
    """Reads `COLUMN=VALUE,VALUE`, several of those, or a mapping of columns to a value or a list of them."""
    if isinstance(keep, Mapping):
        pairs = [
            (name, values if isinstance(values, list | tuple | set) else [values]) for name, values in keep.items()
        ]
    else:
        rules = [keep] if isinstance(keep, str) else list(keep or ())
        for rule in (rule for rule in rules if "=" not in rule[1:]):
            raise InputError(f"--keep takes COLUMN=VALUE, such as status_id=1 or state=live,featured, not {rule!r}.")
        pairs = [(name, values.split(",")) for name, values in (rule.split("=", 1) for rule in rules)]
    kept: dict[str, list[str]] = {}
    for name, values in pairs:
        kept[column_key(name)] = sorted({*kept.get(column_key(name), ()), *map(_value, values)})
    return kept


def _value(cell: Any) -> str:
    return re.sub(r"(?<=\d)\.0$", "", as_label(cell)[:200].casefold())


@functools.lru_cache(maxsize=1024)
def _state_of(column: str, value: str) -> State | None:
    """What a cell of a column about moderation says, or None if that is not understood."""
    if _is_dated_approval(column):
        return State.WAITING if is_gap(value) else State.PUBLISHED
    if is_gap(value):
        return State.PUBLISHED
    flag, is_flag = parse_yes_or_no(value), _is_shown_if_true(column) or _is_shown_if_false(column)
    if _is_dated_takedown(column) or (is_flag and len(value) > 7 and max(parse_time(value)) > 0):
        flag = not re.fullmatch(r"[-0:. ]+", value)
    elif not is_flag and not (value.isalpha() and _is_status(column)):  # There, 0 and 1 are codes like any others.
        flag = None
    if flag is None:
        return next((state for state, words in _STATES.items() if bare(value) and words.match(bare(value))), None)
    if not (_is_shown_if_false(column) or _is_dated_takedown(column)):
        return State.PUBLISHED if flag else State.HIDDEN
    word = re.sub("^(?:reviews?|comment)?(?:is)?", "", bare(column))
    return (_state_of("status", word) or State.HIDDEN) if flag else State.PUBLISHED


class Moderation:
    """Judges the rows of one table. `statuses` are the columns about moderation that every row has."""

    def __init__(self, table: ReviewTable, conventions: Conventions) -> None:
        self._table, self._keep = table, {}
        self._dropped: Counter[tuple[str, str]] = Counter()
        self._selected: set[str] = set()
        for name, values in conventions.keep.items():
            self._keep[find_chosen(table.name, table.columns, {"rows": name}, "--keep")["rows"]] = values
        free = [name for name in table.columns if name not in table.roles.values() and name not in self._keep]
        if "status" in conventions.columns:
            self._judged = [name for name in [table.roles.get("status")] if name and name not in self._keep]
            self._watched = []
        else:
            for name in (name for name in conventions.statuses if name not in table.columns):
                raise NeedsPrepareOption(
                    f"{table.name} has no column {name!r}, by which earlier exports told what is published. Name the "
                    "new one with --columns status=NAME or --keep, or say with --columns status= that all is.",
                    *("--columns", "--keep"),
                )
            self._judged = [name for name in free if name in conventions.statuses or self._is_about_moderation(name)]
            self._watched = [name for name in free if name not in self._judged and _may_be_status(name)]
        self.statuses = [name for name in self._judged if all(name in record for record in table.head)]
        self._parents = [name for name in free if _is_parent(name) and self._names_reviews(name)]
        self._flags, self._kinds = (list(filter(test, free)) for test in (_is_reply_flag, _is_kind))
        # Elsewhere a "store" may be the kind of place that is reviewed.
        self._kinds_with_products = [name for name in self._kinds if "review" in name or "product" in self._cells(name)]

    def _cells(self, column: str) -> list[str]:
        return [_value(record.get(column)) for record in self._table.head]

    def _is_about_moderation(self, column: str) -> bool:
        if _is_status(column) or _is_shown_if_true(column) or _is_shown_if_false(column) or _is_dated_takedown(column):
            return True
        values = Counter(value for value in self._cells(column) if not is_gap(value))
        if _is_dated_approval(column) or not values:
            return bool(values)
        if len(values) > 10 or any(len(value) > 25 for value in values):
            return False
        if _may_be_status(column):
            words = sum(
                count for value, count in values.items() if _state_of(column, value) is not None and value != "ok"
            )
            codes = all(re.fullmatch(r"-?\d\d?|[a-z]|true|false|yes|no", value) for value in values)
            if words > values.total() / 2 or (1 < len(values) < 6 and (codes or re.search("status|moderat", column))):
                return True
        if len(values) > 1 and any(_MODERATED.fullmatch(bare(value)) for value in values):
            raise self._not_understood(column, next(iter(values)))
        return False

    def _names_reviews(self, column: str) -> bool:
        """A plain `parent` may be the product's, unless it names other rows or goes with having no rating."""
        if bare(column) not in ("parent", "parentid"):
            return True
        ids = set(self._cells(self._table.roles.get("review", "")))
        children = [record for record in self._table.head if _is_set(record.get(column))]
        if "rating" in self._table.roles and not any(map(self._is_rated, children)):
            return True
        return len(children) <= len(self._table.head) / 2 and all(_value(row[column]) in ids for row in children)

    def _is_rated(self, record: Mapping[str, Any]) -> bool:
        cell = record.get(self._table.roles.get("rating", ""))
        return bool(parse_rating(cell)) or (parse_rating(cell) is None and parse_thumb(cell) is not None)

    def other_kind(self, record: Mapping[str, Any]) -> str | None:
        """The reason to drop a row that is no review of an item."""
        if _OF_THE_SHOP.search(as_text(record.get(self._table.roles["item"]))[-40:]):
            return reasons.OF_THE_SHOP
        for column in self._kinds:
            kind = bare(_value(record.get(column)))
            if _REPLY.fullmatch(kind) or (kind in _REPLY_IF_UNRATED and self._lacks_its_rating(record)):
                return reasons.REPLY
            if _OF_THE_SHOP.search(kind + "review" * (column in self._kinds_with_products)):
                return reasons.OF_THE_SHOP
        is_child = self._parents and any(_is_set(record.get(column)) for column in self._parents)
        # A plain `reply` may say that the review has one, and an owner who gives stars owns the product.
        flags = (bare(column) for column in self._flags if parse_yes_or_no(record.get(column)))
        is_flagged = any((flag[:2] == "is" and flag != "isowner") or self._lacks_its_rating(record) for flag in flags)
        return reasons.REPLY if is_child or is_flagged else None

    def _lacks_its_rating(self, record: Mapping[str, Any]) -> bool:
        return "rating" in self._table.roles and not self._is_rated(record)

    def state(self, record: Mapping[str, Any]) -> State:
        """The gravest that any column says."""
        gravest, cause = State.PUBLISHED, ("", "")
        for column in (*self._keep, *self._judged, *self._watched):
            if (state := self._judge(column, value := _value(record.get(column)))) > gravest:
                gravest, cause = state, (column, value)
        if gravest:
            self._dropped[cause] += 1
        return gravest

    def _judge(self, column: str, value: str) -> State:
        if column in self._keep and value in self._keep[column]:
            self._selected.add(column)
            return State.PUBLISHED
        state = _state_of(column, value)
        if column in self._keep:
            is_status = _is_status(column) or _may_be_status(column) or _is_shown_if_true(column)
            return (state or State.HIDDEN) if is_status else State.UNSELECTED
        if state is None and column in self._judged:
            raise self._not_understood(column, value)
        return State.PUBLISHED if state is None or (column in self._watched and len(value) < 3) else state

    def _not_understood(self, column: str, value: str) -> NeedsPrepareOption:
        values = [found for found, _ in Counter(self._cells(column)).most_common(_VALUES_SHOWN)]
        return NeedsPrepareOption(
            f"{self._table.name}: the column {column!r} seems to say which reviews are published, and its values "
            f"({', '.join(map(repr, dict.fromkeys([*values, value])))}) do not make that plain. Name those that "
            f"customers may see, with --keep {shlex.quote(f'{column}=VALUE')}. If it says something else, "
            "--columns status= keeps every row.",
            *("--keep", "--columns"),
        )

    def finish(self) -> None:
        """Reports what was dropped. Refuses a table whose published rows are all marked otherwise than --keep says."""
        for column, value in self._dropped:
            if column in self._keep.keys() - self._selected and value and _STATES[State.PUBLISHED].match(value):
                raise NeedsPrepareOption(
                    f"{self._table.name}: --keep asks for {column}={','.join(self._keep[column])}, which no row has, "
                    f"and some have {value!r}. Give --keep the values that this export uses.",
                    "--keep",
                )
        if self._dropped:
            log.info(
                "%s reviews are dropped as not published: %s. %s",
                f"{self._dropped.total():,}",
                _listed(list(self._dropped)[:_VALUES_SHOWN]),
                "--keep names what stays." if self._keep else "--columns status= keeps them.",
            )


def _is_set(cell: Any) -> bool:
    return not is_gap(cell) and _value(cell) not in ("0", "-1", "false")


def _listed(cells: Sequence[tuple[str, str]]) -> str:
    return ", ".join(f"{column}={value!r}" for column, value in cells)
