"""Dates as seconds since 1970. Whether 01/02/2024 is in January is settled by the other dates, or not at all."""

import array
import datetime
import functools
import logging
import math
import re
import time
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from exrec_jax.data.groups import firsts, numbered
from exrec_jax.data.readers.errors import NeedsPrepareOption
from exrec_jax.data.readers.values import as_text
from exrec_jax.system.errors import InputError

log = logging.getLogger(__name__)

DAY = 86_400
_YEAR_1980 = 315_532_800
_EXCEL_DAYS_BEFORE_1970 = 25_569
_DAY_AND_MONTH = re.compile(r"(\d\d?)([/.\- ])(\d\d?)(?:\2|, )(\d{4}|\d\d)\b")
# dateutil reads GMT+0200 as POSIX does, two hours behind. JavaScript, and everyone else, means two hours ahead.
_NOISE = re.compile(r"^(?:Reviewed|Posted|Published)\b(?:.* on |:)?|(?:GMT|UTC)(?=\s?[-+]\d)|\([^()]*\)?$")
_ZONE = re.compile(
    r"\d:\d\d(?:[:.]\d+)*(?: ?[AaPp][Mm])? ?\(?((?![AP]M\b)[A-Z]{1,5}\b|(?<=\()[^()]*(?:Time|/)[^()]*)(?! ?[-+]\d)"
)
_HOURS_AHEAD = {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_HOURS_AHEAD |= {"BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3, "JST": 9, "KST": 9, "AEST": 10}
_HOURS_AHEAD |= {"AEDT": 11, "AWST": 8, "NZST": 12, "NZDT": 13, "HKT": 8, "SGT": 8, "SAST": 2, "WET": 0, "WEST": 1}
_HOURS_AHEAD |= {"AKST": -9, "AKDT": -8, "HST": -10, "MEZ": 1, "MESZ": 2, "UTC": 0, "UT": 0, "GMT": 0, "Z": 0}
_YEAR_FIRST = re.compile(r"(\d\d)([/.\-])(?:0\d|1[0-2])\2[0-3]\d\b")
_CLOCK = (
    r"^(?P<day>.*?[ T])(?P<hours>[01]?\d|2[0-3]):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?"
    r"(?P<rest>[^\d:.].*|)$"
)
_CURE = "Give their spelling with --date-format, a strptime pattern such as %d/%m/%Y, or write them as YYYY-MM-DD"


def parse_time(value: Any, pattern: str | None = None) -> tuple[float, float]:
    """Returns the time if months come first and the time if days do. Either is NaN where it is impossible."""
    if pattern and not isinstance(value, datetime.date):
        return (_by_pattern(as_text(value), pattern),) * 2
    if type(value) is int and 1e8 < value < 1e11:
        return value, value
    return _parse(as_text(value)[:100])


@functools.lru_cache(maxsize=1 << 14)
def _parse(text: str) -> tuple[float, float]:
    if _unknown_zone(text):
        return math.nan, math.nan
    text = _NOISE.sub(" ", re.sub(r"(:\d\d(?: ?[AP]M)?)(?<![-+]\d\d:\d\d) ?\(([A-Z]+)\)$", r"\1 \2", text)).strip()
    if match := _DAY_AND_MONTH.match(text):
        first, second, rest = match[1], match[3], text[match.end() :]
        return (
            _read(f"{first}/{second}/{match[4]}{rest}") if int(first) <= 12 else math.nan,
            _read(f"{second}/{first}/{match[4]}{rest}") if int(second) <= 12 else math.nan,
        )
    if re.fullmatch(r"\d+(\.\d+)?", text) and not re.fullmatch(r"(19|20)\d\d([01]\d[0-3]\d)?", text):
        seconds = float(text)
        if 10_000 < seconds < 100_000:
            seconds = round((seconds - _EXCEL_DAYS_BEFORE_1970) * DAY)
        while seconds > 1e11:  # Milliseconds, or finer: as seconds this would be after the year 5000.
            seconds /= 1000
        return seconds, seconds
    return (_read(text),) * 2


def _read(text: str) -> float:
    try:
        try:
            moment = datetime.datetime.fromisoformat(text)
        except ValueError:
            moment = parser.parse(text, default=datetime.datetime(1, 1, 1), tzinfos=_zone)
        return math.nan if moment.year == 1 else _seconds(moment)
    except (ValueError, ArithmeticError, KeyError):
        return math.nan


def _zone(name: str | None, offset: int | None) -> int:
    return 3600 * _HOURS_AHEAD[name or "UTC"] if offset is None else offset


def _unknown_zone(text: str) -> str | None:
    """The name of the date's time zone, if it has no offset and is not known. IST, for one, stands for three."""
    if (found := _ZONE.search(text)) is None or re.search(r":\d\d(?:\.\d+)? ?(?:GMT|UTC)?[-+]\d\d", text):
        return None
    return None if found[1] in _HOURS_AHEAD else found[1]


def _by_pattern(text: str, pattern: str) -> float:
    try:
        return _seconds(datetime.datetime.strptime(text, pattern))
    except ValueError:
        return math.nan


def _seconds(moment: datetime.datetime) -> float:
    return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp()


def spell(seconds: float) -> str:
    return str(np.datetime64(int(seconds), "s").astype("datetime64[m]")).replace("T", " ")


def check_pattern(pattern: str) -> None:
    moment = datetime.datetime(2003, 4, 5, tzinfo=datetime.UTC)
    try:
        usable = datetime.datetime.strptime(moment.strftime(pattern), pattern).year == moment.year
    except (ValueError, re.error):
        usable = False
    if not usable:
        raise InputError(f"--date-format takes a strptime pattern with a year, such as %d/%m/%Y, and not {pattern!r}.")


def as_numbers(cells: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """NaN for a cell that is no plain number."""
    cells = pc.utf8_trim_whitespace(cells)
    numbers = pc.if_else(pc.match_substring_regex(cells, r"^[0-9]+(\.[0-9]+)?$"), cells, None)
    return np.asarray(numbers.cast(pa.float64()).to_numpy(zero_copy_only=False))


def as_steps(cells: pa.ChunkedArray) -> np.ndarray | None:
    """The numbers of a column that puts its rows in order and holds no dates: Unix times, Excel's days or YYYYMMDD."""
    if not pc.all(pc.match_substring_regex(cells[:1000], r"^\s*(\d+(\.\d+)?)?\s*$")).as_py():
        return None
    numbers = np.nan_to_num(as_numbers(cells), posinf=0)
    known, unix = numbers[numbers > 0], _in_seconds(numbers[numbers > 0])
    dates = (unix > _YEAR_1980) & (unix < time.time() + 2 * DAY)
    dates |= ((known > 25_000) & (known < 60_000)) | ((known > 19_800_000) & (known < 21_000_000))
    return None if dates.sum() >= 0.9 * len(known) else numbers


def _in_seconds(unix: np.ndarray) -> np.ndarray:
    while (finer := unix > 1e11).any():
        unix = np.where(finer, unix / 1000, unix)
    return unix


def _days_and_clocks(cells: pa.Array, pattern: str | None) -> tuple[pa.Array, np.ndarray]:
    """Parts each date into a label and seconds, such that dates with one label differ by their seconds."""
    parts = pc.extract_regex(cells, _CLOCK)
    day, hours, minutes, seconds, rest = parts.flatten()
    hours, minutes, seconds = (np.nan_to_num(as_numbers(part)) for part in (hours, minutes, seconds))
    half_days = pc.match_substring_regex(rest, r"^ ?[AaPp]\.?[Mm]").fill_null(False).to_numpy(zero_copy_only=False)
    clocks = 3600 * np.where(half_days, hours % 12, hours) + 60 * minutes + seconds
    days = pc.coalesce(pc.binary_join_element_wise(day, rest, "\0"), cells)
    unix = np.zeros(len(cells)) if pattern else _in_seconds(np.nan_to_num(as_numbers(cells), posinf=0))
    is_unix = unix > _YEAR_1980
    return pc.if_else(is_unix, pa.array((unix // DAY).astype(int)).cast(pa.string()), days), clocks + unix * is_unix


class Dates:
    """Holds both readings of each date until all have been seen.

    `day_first` settles the order where no date does. After `seconds` it holds the order that was found.
    """

    def __init__(self, pattern: str | None = None, day_first: bool | None = None) -> None:
        self._pattern, self.day_first = pattern, day_first
        self._readings = array.array("d")
        self._examples: dict[str, str] = {}
        self._unreadable = 0
        # A shop's own clock may be a day ahead of UTC.
        self._latest = time.time() + 2 * DAY

    def add(self, value: Any, file: str, line: int) -> bool:
        """Returns False, and holds NaN, if `value` is no date."""
        month_first, day_first = readings = (math.nan,) * 2 if value is None else parse_time(value, self._pattern)
        self._readings.extend(readings)
        if month_first == day_first and _YEAR_1980 <= month_first <= self._latest:
            return True
        if not (text := as_text(value)[:100]):
            return False
        possible = [reading for reading in readings if not math.isnan(reading)]
        kinds = {
            "zone": (zoned := not possible and bool(_unknown_zone(text))),
            "unreadable": not possible and not zoned,
            "day": possible == [day_first],
            "month": possible == [month_first],
            "either": len(set(possible)) == 2,
            "future": any(reading > self._latest for reading in possible),
            "early": any(reading < _YEAR_1980 for reading in possible),
            "year last": not (found := _YEAR_FIRST.match(text)) or int(found[1]) > time.gmtime().tm_year % 100,
        }
        for kind in filter(kinds.get, kinds):
            self._examples.setdefault(kind, f"{text!r} ({file}, line {line})")
        self._unreadable += kinds["unreadable"]
        # An unknown zone has its own message, which a count of unusable rows must not forestall.
        return bool(possible) or zoned

    def add_column(self, cells: pa.ChunkedArray, file: str, lines: np.ndarray) -> None:
        """Does what `add` does for each cell, but parses only the first of each day."""
        labels, clocks = zip(*(_days_and_clocks(chunk, self._pattern) for chunk in cells.chunks), strict=True)
        days, clock, start = pa.chunked_array(labels), np.concatenate(clocks), len(self._readings)
        first = firsts(day := numbered(days))
        for cell, line, count in zip(cells.take(first).to_pylist(), lines[first], np.bincount(day), strict=True):
            before = self._unreadable
            self.add(cell, file, line)
            self._unreadable += (self._unreadable - before) * (int(count) - 1)
        # Rounded, so that a time does not depend on which other came first on its day.
        midnights = np.array(self._readings[start:]).reshape(-1, 2) - clock[first, None]
        midnights = np.where(clock[first, None] > 0, midnights.round(), midnights)
        del self._readings[start:]
        self._readings.frombytes((midnights[day] + clock[:, None]).tobytes())

    def seconds(self, *, needed: bool) -> np.ndarray:
        """Returns each row's time, or NaN, and logs their span.

        Dates that cannot be right are an error if they are `needed`, and otherwise are left out with a warning.
        """
        if example := self._examples.get("zone"):
            fault = f"The time zone of {example} is not known. Write it as an offset, such as +05:30, or take it out."
            if needed:
                raise InputError(fault)
            log.warning("Warning: %s Such dates are left out.", fault)
        if self._unreadable:
            example = self._examples["unreadable"]
            log.warning("Dates such as %s cannot be read, %s in all. %s.", example, f"{self._unreadable:,}", _CURE)
        readings = np.asarray(self._readings).reshape(-1, 2)
        if doubt := self._settle_order():
            self._refuse(doubt, needed)
            return np.full(len(readings), np.nan)
        seconds = readings[:, int(bool(self.day_first))].copy()
        if np.isnan(seconds).all():
            return seconds
        log.info("The dates run from %s to %s UTC.", spell(np.nanmin(seconds)), spell(np.nanmax(seconds)))
        if (future := seconds > self._latest).any():
            self._refuse(f"{future.sum():,} dates are in the future, such as {self._examples['future']}.", needed)
            # A few are slips of the hand. More mean that the others were misread too.
            seconds[future | (future.mean() > 0.02)] = np.nan
        elif early := int((seconds < _YEAR_1980).sum()):
            example = self._examples["early"]
            log.warning("Warning: %s dates are before 1980, such as %s. %s.", f"{early:,}", example, _CURE)
        elif self._examples and "year last" not in self._examples and not self._pattern:
            log.warning("Warning: the dates could also have the year first. If so, say so with --date-format.")
        return seconds

    def _settle_order(self) -> str | None:
        """Sets `day_first`, or returns why the dates leave it open."""
        examples = self._examples
        if "day" in examples and "month" in examples:
            return f"The date {examples['day']} has the day first, but {examples['month']} has the month first."
        if "day" in examples or "month" in examples:
            self.day_first = "day" in examples
        elif "either" in examples and self.day_first is None:
            return f"The date {examples['either']} could have the day or the month first, and no other date settles it."
        return None

    def _refuse(self, fault: str, needed: bool) -> None:
        if needed:
            raise NeedsPrepareOption(f"{fault} {_CURE}, or use --split random.", "--date-format", "--split")
        log.warning("Warning: %s Dates in doubt are left out. %s.", fault, _CURE)
