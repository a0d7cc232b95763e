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
    pattern = re.compile(names)
    return lambda column: pattern.fullmatch(_stem(column))


def _stem(column: str) -> str:
    """A column's name without the words that only say that it is the review's, or a flag."""
    name = bare(re.sub(r"reviews(?=[\W_])", "review", column))
    whose = "(?:(?:product|item|customer|user)?review(?!e[rd])|comment)?(?:is)?(?:markedas|flaggedas)?"
    return re.sub(f"^{whose}|(?<=.)(?:flag|review)$", "", name)


# The same words serve as the name of a flag and as a status.
_APPROVED = (
    "approved?|publish(?:ed)?|accept(?:ed)?|freigegeben|freigeschaltet|veröffentlicht|genehmigt|publiée?|approuvée?"
    "|publicad[oa]|apro[bv]ad[oa]|approvat[oa]|pubblicat[oa]|gepubliceerd|goedgekeurd|opublikowan[aey]|zatwierdzon[aey]"
)
_SHOWN = (
    f"{_APPROVED}|visible|public|live|online|active|enabled|valid(?:ated?)?|shown?|display(?:ed)?|aktiv|sichtbar|actif"
    "|validée?|activ[oa]|attiv[oa]|visibile|actief|zichtbaar|aktywn[aey]"
)
_TAKEN_DOWN = (
    "spam|deleted|removed|reject(?:ed)?|trash(?:ed)?|blocked|abgelehnt|gelöscht|gesperrt|rejetée?|refusée?|supprimée?"
    "|rechazad[oa]|rejeitad[oa]|eliminad[oa]|rifiutat[oa]|eliminat[oa]|afgewezen|verwijderd|odrzucon[aey]"
)
_NOT = "(?:un|in|dis|not|non?|nicht|niet|nie|não)"
_HIDDEN = f"hidden|hide|archived|private|disabled|ausgeblendet|versteckt|masquée?|ocult[oa]|{_NOT}(?:{_SHOWN})"
# A column with one of these in its name is about something else than the review.
_is_about_another_thing = re.compile(
    r"order|pay|ship|deliver|stock|marital|verif|purchase|repl|respon|product|item|customer|user|author|account|member"
    r"|viewer|sync|address|name|publisher|moderator|note|categor|summary|tags|image|photo|video|media|mail|fulfil"
    r"|financ|booking|loyalty|employ|translat|realestate|by$"
).search
_is_status = _named(
    r"(?:(?:moderation|approval|publish|publication|status|statut|freigabe|статус|状态|狀態|상태|ステータス)(?:status|state|result)?|state(?=id))"
    r"(?:id|code)?(?<!publication)(?<!publicationid)"
)
# These may as well be Ohio, or say whether a name is shown, so their values must bear them out.
_is_like_a_status = _named(r".*(?:stat[eou]|estado|[eé]tat|moderat|approv|publish|visib|curated|spam|workflow).*")
_is_shown_if_true = _named(f"(?:{_SHOWN})(?:(?:on|in)?(?:site|website|store|shop|storefront|widget))?|publishedat")
_is_shown_if_false = _named(
    f"{_TAKEN_DOWN}|{_HIDDEN}|del|delete|declined|denied|ban|banned|withdrawn|fake|fraud|suppressed|inappropriate"
    "|pending|draft|flagged"
)
# Any date or reason in one of these says that the review is gone.
_GONE = f"(?:{_TAKEN_DOWN}|hidden|unpublished|archived|deletion|removal|rejection|takedown)"
_is_dated_takedown = _named(f"{_GONE}(?:at|on|date|time|reason)|date{_GONE}")
_is_dated_approval = _named("approved(?:at|on|date)")
_STATES = {
    State.WAITING: re.compile(
        r"pending|awaiting|waiting|draft|flagged|submitted|queued|notyet|(?:un|not)moderat|(?:on)?hold|held|ausstehend"
        r"|(?:in|under|needs)(?:review|moderation|approval)|enattente|pendiente|inattesa"
    ),
    State.REJECTED: re.compile(
        rf"(?:auto|markedas|flaggedas|post)?(?:{_TAKEN_DOWN}|delete|remove|declin|denied|block|fraud|fake|refused"
        r"|banned|withdrawn|disapprov)"
    ),
    State.HIDDEN: re.compile(f"{_HIDDEN}|suspended|withheld"),
    State.PUBLISHED: re.compile(f"(?:auto)?(?:{_SHOWN}|verified|posted|ok|featured)?$"),
}
# Words that give a column away, whatever its name.
_MODERATED = re.compile(f"{_TAKEN_DOWN}|{_NOT}?(?:{_APPROVED})|awaitingmoderation")

_is_parent = _named("(?:parent|(?:in)?replyto|responseto)(?:review|comment)?(?:id)?")
_SHOP = "owner|merchant|seller|shop|store|company|business|brand|vendor|admin|staff|developer|host"
_is_reply_flag = _named(f"(?:{_SHOP})?(?:reply|response)|merchant|seller|admin|staff|owner")
_is_kind = _named("(?:record|entry|row|content|post|author|user|reviewer)?(?:type?|kind|role|scope)|postedby|writtenby")
_REPLY = re.compile(
    rf"(?:{_SHOP})?(?:reply|response|answer)|antwort|réponse|respuesta|risposta|question|pingback|trackback|ordernote"
    r"|(?:shop|store|business)(?:owner|manager)|merchant|seller|admin(?:istrator)?|staff"
)
# With a rating, an owner is one of the product, and a comment is a review.
_REPLY_IF_UNRATED = re.compile(f"(?:{_SHOP}|support|moderator|official)(?!review).*|comment|note|.*(?:reply|response)")
_OF_THE_SHOP = re.compile(
    r"(?:^|[\W_])(?:(?:web)?site|shop|store|company|service|merchant|seller)[\W_]?reviews?$|^[\W_]*(?:web)?site[\W_]*$",
    re.IGNORECASE,
)
_is_the_shop = functools.lru_cache(maxsize=4096)(_OF_THE_SHOP.search)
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
        kept[column_key(name)] = sorted({*kept.get(column_key(name), ()), *map(as_value, values)})
    return kept


def _may_be_status(column: str) -> bool:
    return bool(_is_like_a_status(column)) and not _is_about_another_thing(_stem(column))


def as_value(cell: Any) -> str:
    return re.sub(r"(?<=\d)\.0$", "", as_label(cell)[:200].casefold())


def _is_date(value: str) -> bool:
    return bool(re.fullmatch(r"[12]\d{3}", value)) or (len(value) > 7 and max(parse_time(value)) > 0)


@functools.lru_cache(maxsize=1024)
def _state_of(column: str, value: str) -> State | None:
    """What a cell of a column about moderation says, or None if that is not understood."""
    if _is_dated_approval(column):
        return State.WAITING if is_gap(value) else State.PUBLISHED
    if is_gap(value):
        return State.PUBLISHED
    flag, is_flag = parse_yes_or_no(value), _is_shown_if_true(column) or _is_shown_if_false(column)
    if _is_dated_takedown(column) or (is_flag and _is_date(value)):
        flag = not re.fullmatch(r"[-0:. ]+", value)
    elif not is_flag and not (value.isalpha() and _is_status(column)):  # There, 0 and 1 are codes like any others.
        flag = None
    if flag is None:
        return next((state for state, words in _STATES.items() if bare(value) and words.match(bare(value))), None)
    if not (_is_shown_if_false(column) or _is_dated_takedown(column)):
        return State.PUBLISHED if flag else State.HIDDEN
    return (_state_of("status", _stem(column)) or State.HIDDEN) if flag else State.PUBLISHED


class Moderation:
    """Judges the rows of one table.

    `statuses` are the columns about moderation that every row has, and `parents` those that name what a reply answers.
    """

    def __init__(self, table: ReviewTable, conventions: Conventions) -> None:
        self._table, self._keep = table, {}
        self._dropped: Counter[tuple[str, str]] = Counter()
        self._selected: set[str] = set()
        for name, values in conventions.keep.items():
            self._keep[find_chosen(table.name, table.columns, {"rows": name}, "--keep")["rows"]] = values
        free = [name for name in table.columns if name not in table.roles.values() and name not in self._keep]
        # Beside a review's own text, a "comment" is the shop's reply, and has marks of its own.
        is_comment = "text" not in table.roles or any(name.startswith("comment") for name in table.roles.values())
        if not is_comment and any(re.fullmatch("comment(?:content|text|body)?", bare(name)) for name in free):
            free = [name for name in free if not name.startswith("comment") or name in conventions.statuses]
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
        self._marked = set(filter(self._marks_the_published, self._judged))
        self._columns = [*self._keep, *self._judged, *self._watched]
        self.parents = [
            name for name in filter(_is_parent, free) if name in conventions.parents or self._names_reviews(name)
        ]
        self._flags, self._kinds = (list(filter(test, free)) for test in (_is_reply_flag, _is_kind))
        # Elsewhere a "store" may be the kind of place that is reviewed.
        self._kinds_with_products = [name for name in self._kinds if "review" in name or "product" in self._cells(name)]

    def _cells(self, column: str) -> list[str]:
        return [as_value(record.get(column)) for record in self._table.head]

    def _is_about_moderation(self, column: str) -> bool:
        values = Counter(value for value in self._cells(column) if not is_gap(value))
        is_few = len(values) <= 10 and all(len(value) <= 25 for value in values)
        states = {value: _state_of(column, value) for value in values} if is_few else {}
        codes = all(re.fullmatch(r"-?\d\d?|[a-z]|true|false|yes|no", value) for value in values)
        if _stem(column) in ("show", "display", "public") and len(values) > 2 and not codes:  # Of television, say.
            return any(state is not None for state in states.values())
        if _is_status(column) or _is_shown_if_true(column) or _is_shown_if_false(column) or _is_dated_takedown(column):
            return True
        if _is_dated_approval(column) or not values:
            return bool(values)
        if not is_few or all(map(_is_date, values)):
            return False
        if _may_be_status(column):
            words = sum(count for value, count in values.items() if states[value] is not None and value != "ok")
            if words > values.total() / 2 or (1 < len(values) < 6 and (codes or re.search("status|moderat", column))):
                return True
        # Under any other name, only its words can give a column away.
        said = set(states.values())
        is_telling = any(_MODERATED.fullmatch(bare(value)) for value in values)
        is_telling |= None not in said and State.PUBLISHED in said and len(said) > 1
        if not is_telling or (_is_about_another_thing(_stem(column)) and "verif" not in column):
            return False
        if said != {State.PUBLISHED} and not _may_be_status(column):
            raise self._not_understood(column, next(iter(values)))
        return True

    def _marks_the_published(self, column: str) -> bool:
        """Where published rows are marked as such, a row without a mark may well not be one."""
        if _is_shown_if_false(column) or _is_dated_takedown(column) or _is_dated_approval(column):
            return False
        # A date under a plain `published` is the book's.
        marks = {value for value in self._cells(column) if not is_gap(value)}
        return any(
            _state_of(column, mark) == State.PUBLISHED and (bare(column) == "publishedat" or not _is_date(mark))
            for mark in marks
        )

    def _names_reviews(self, column: str) -> bool:
        """A plain `parent` may be the product's, unless it names other rows or goes with having no rating."""
        if bare(column) not in ("parent", "parentid"):
            return True
        ids = set(self._cells(self._table.roles.get("review", "")))
        children = [record for record in self._table.head if _is_set(record.get(column))]
        if "rating" in self._table.roles and not any(map(self._is_rated, children)):
            return True
        return len(children) <= len(self._table.head) / 2 and all(as_value(row[column]) in ids for row in children)

    def _is_rated(self, record: Mapping[str, Any]) -> bool:
        cell = record.get(self._table.roles.get("rating", ""))
        return bool(parse_rating(cell)) or (parse_rating(cell) is None and parse_thumb(cell) is not None)

    def other_kind(self, record: Mapping[str, Any]) -> str | None:
        """The reason to drop a row that is no review of an item."""
        if _is_the_shop(as_text(record.get(self._table.roles["item"]))[-40:]):
            return reasons.OF_THE_SHOP
        for column in self._kinds:
            kind = bare(as_value(record.get(column)))
            if _REPLY.fullmatch(kind) or (_REPLY_IF_UNRATED.fullmatch(kind) and self._lacks_its_rating(record)):
                return reasons.REPLY
            if _is_the_shop(kind + "review" * (column in self._kinds_with_products)):
                return reasons.OF_THE_SHOP
        for column in self.parents:
            if _is_set(record.get(column)):
                return reasons.REPLY
        for column in self._flags:
            # A plain `reply` may say that the review has one, and an owner who gives stars owns the product.
            is_sure = bare(column).startswith("is") and bare(column) != "isowner"
            if parse_yes_or_no(record.get(column)) and (is_sure or self._lacks_its_rating(record)):
                return reasons.REPLY
        return None

    def _lacks_its_rating(self, record: Mapping[str, Any]) -> bool:
        return "rating" in self._table.roles and not self._is_rated(record)

    def state(self, record: Mapping[str, Any]) -> State:
        """The gravest that any column says."""
        gravest, cause = State.PUBLISHED, ("", "")
        for column in self._columns:
            if (state := self._judge(column, value := as_value(record.get(column)))) > gravest:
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
        if (state is None and column in self._judged) or (column in self._marked and is_gap(value)):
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
    return not is_gap(cell) and as_value(cell) not in ("0", "-1", "false")


def _listed(cells: Sequence[tuple[str, str]]) -> str:
    return ", ".join(f"{column}={value!r}" for column, value in cells)
