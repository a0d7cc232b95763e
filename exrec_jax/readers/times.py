"""Dates as seconds since 1970. Whether 01/02/2024 is in January is settled by the other dates, or not at all."""

import array
import datetime
import functools
import math
import re
from typing import Any

import numpy as np
from dateutil import parser

from exrec_jax.errors import InputError
from exrec_jax.readers.values import as_text

_DAY_AND_MONTH = re.compile(r"(\d\d?)([/.\- ])(\d\d?)(?:\2|, )(\d{4}|\d\d)\b")
_EXCEL_DAYS_BEFORE_1970 = 25_569


def parse_time(value: Any) -> tuple[float, float]:
    """Returns the time if months come first and the time if days do. Either is NaN where it is impossible."""
    return _parse(as_text(value)[:80])


@functools.lru_cache(maxsize=1 << 14)
def _parse(text: str) -> tuple[float, float]:
    if match := _DAY_AND_MONTH.match(text):
        first, second, rest = match[1], match[3], text[match.end() :]
        return (
            _read(f"{first}/{second}/{match[4]}{rest}") if int(first) <= 12 else math.nan,
            _read(f"{second}/{first}/{match[4]}{rest}") if int(second) <= 12 else math.nan,
        )
    if re.fullmatch(r"\d+(\.\d+)?", text) and not re.fullmatch(r"(19|20)\d\d([01]\d[0-3]\d)?", text):
        seconds = float(text)
        if 10_000 < seconds < 100_000:
            seconds = (seconds - _EXCEL_DAYS_BEFORE_1970) * 86_400
        while seconds > 1e11:  # Milliseconds, or finer: as seconds this would be after the year 5000.
            seconds /= 1000
        return seconds, seconds
    return (_read(text),) * 2


def _read(text: str) -> float:
    try:
        try:
            moment = datetime.datetime.fromisoformat(text)
        except ValueError:
            moment = parser.parse(text, default=datetime.datetime(1, 1, 1))
        if moment.year == 1:
            return math.nan
        return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp()
    except (ValueError, OverflowError):
        return math.nan


class Dates:
    """Holds both readings of each date until all have been seen."""

    def __init__(self) -> None:
        self._readings = array.array("d")
        self._examples: dict[str, str] = {}

    def add(self, value: Any, file: str, line: int) -> bool:
        """Returns False, and holds nothing, if `value` is no date."""
        month_first, day_first = readings = parse_time(value)
        if math.isnan(month_first) and math.isnan(day_first):
            return False
        if month_first != day_first:
            kind = "day" if math.isnan(month_first) else "month" if math.isnan(day_first) else "either"
            self._examples.setdefault(kind, f"{as_text(value)!r} ({file}, line {line})")
        self._readings.extend(readings)
        return True

    def seconds(self) -> np.ndarray:
        examples = self._examples
        if "day" in examples and "month" in examples:
            raise InputError(
                f"The date {examples['day']} has the day first, but {examples['month']} has the month first. "
                "Write dates as YYYY-MM-DD, or use --split random."
            )
        if examples.keys() == {"either"}:
            raise InputError(
                f"The date {examples['either']} could have the day or the month first, and no other date settles it. "
                "Write dates as YYYY-MM-DD, or use --split random."
            )
        return np.asarray(self._readings).reshape(-1, 2)[:, int("day" in examples)]
