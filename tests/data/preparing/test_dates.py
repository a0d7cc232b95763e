import datetime
import math

import pytest

from exrec_jax.data.readers.dates import parse_time
from exrec_jax.system.errors import InputError


def utc(text):
    return datetime.datetime.fromisoformat(text).replace(tzinfo=datetime.UTC).timestamp()


def times(corpus):
    return corpus.reviews["time"].to_pylist()


def respelt(rows, pattern):
    return [{**row, "date": datetime.date.fromisoformat(row["date"]).strftime(pattern)} for row in rows]


@pytest.mark.parametrize("split", ["random", "time"])
def test_the_span_is_always_printed(fault, clean, caplog, split):
    assert times(fault("clean.csv", split=split)) == [utc(row["date"]) for row in clean]
    assert "from 2023-01-02 00:00 to 2024-09-16 00:00 UTC" in caplog.text


def test_one_date_cannot_be_split_by_time(fault):
    with pytest.raises(InputError, match=r"same date, 2024-03-05.*export.*--split random"):
        fault("one-date.csv", split="time")


@pytest.mark.parametrize("date", [lambda n, row: f"2025-03-05 10:00:0{n // 30}", lambda n, row: n > 9 and "2025-03-05"])
def test_nor_can_the_seconds_of_an_export_or_a_bulk_import(prepare, clean, date):
    with pytest.raises(InputError, match="same date, 2025-03-05"):
        prepare([{**row, "date": date(n, row) or row["date"]} for n, row in enumerate(clean)], split="time")


def test_an_old_import_is_all_training(prepare, clean):
    rows = [{**row, "date": "2020-01-01"} if n < 60 else row for n, row in enumerate(clean)]
    assert prepare(rows, split="time").reviews["split"].to_pylist()[-10:] == ["validation"] + ["test"] * 9


@pytest.mark.parametrize(
    ("name", "pattern", "clock"),
    [("dates-year-first.csv", "%y/%m/%d", ""), ("dates-14-digits.csv", "%Y%m%d%H%M%S", " 09:30")],
)
def test_a_misread_spelling_names_the_option_that_reads_it(fault, clean, caplog, name, pattern, clock):
    # The year 31 of dates-year-first.csv stops being in the future one day.
    try:
        assert all(map(math.isnan, times(fault(name)))) or "year first" in caplog.text
        fault(name, split="time")
    except InputError as error:
        assert "--date-format" in str(error)
    assert "--date-format" in caplog.text
    assert times(fault(name, split="time", date_format=pattern)) == [utc(row["date"] + clock) for row in clean]


def test_a_future_date_stops_a_time_split_and_otherwise_costs_one_date(prepare, clean):
    clean[4]["date"] = "2923-01-30"
    with pytest.raises(InputError, match=r"future.*2923-01-30.*line 5.*--date-format"):
        prepare(clean, split="time")
    assert [n for n, time in enumerate(times(prepare(clean))) if math.isnan(time)] == [4]


def test_dates_before_1980_get_a_warning(prepare, clean, caplog):
    prepare(respelt(clean, "%Y%m%d%H%M"), split="time")
    assert "before 1980" in caplog.text
    assert "--date-format" in caplog.text


def test_a_year_that_may_be_a_day_gets_a_warning_though_no_date_is_in_the_future(prepare, clean, caplog):
    prepare(respelt([row for row in clean if row["date"][-2:] < "25"], "%y-%m-%d"), split="time", min_reviews=1)
    assert "year first. If so, say so with --date-format" in caplog.text


def test_javascript_s_offset_is_ahead_of_utc(fault):
    corpus = fault("dates-from-javascript.csv", split="time")
    assert (sum(corpus.info["counts"].values()), times(corpus)[0]) == (90, utc("2023-01-02 07:30"))


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("Mon Jan 02 2023 09:30:00 GMT-0500 (Eastern Standard Time)", "2023-01-02 14:30"),
        ("2023-01-02 09:30 UTC+05:30", "2023-01-02 04:00"),
        ("Mon, 02 Jan 2023 09:30:00 GMT", "2023-01-02 09:30"),
        ("Jan 2, 2023 9:30 AM PST", "2023-01-02 17:30"),
        ("2023-01-02 20:30 AEDT", "2023-01-02 09:30"),
        ("2 Jan 2023 8:30 PM (AEDT)", "2023-01-02 09:30"),
        ("2023-01-02T15:00:00+05:30 (IST)", "2023-01-02 09:30"),
        ("2023-01-02T09:30:00.123Z", "2023-01-02 09:30:00.123"),
        ("Jan 2, 2023 9:30 AM", "2023-01-02 09:30"),
        ("Reviewed in the United States on January 2, 2023", "2023-01-02"),
        (1672651800, "2023-01-02 09:30"),
        (1672651800000, "2023-01-02 09:30"),
        (20230102, "2023-01-02"),
    ],
)
def test_spellings_that_need_no_pattern(cell, expected):
    assert parse_time(cell) == (utc(expected),) * 2


@pytest.mark.parametrize("zone", ["IST", "(WIB)", "PM XYZT", "(India Standard Time)"])
def test_an_unknown_time_zone_is_not_taken_for_utc(prepare, clean, caplog, zone):
    rows = [row | {"date": f"{row['date']} 09:30 {zone}"} for row in clean]
    assert all(map(math.isnan, times(prepare(rows)))) and "time zone" in caplog.text
    with pytest.raises(InputError, match=r"time zone.*offset"):
        prepare(rows, split="time")


@pytest.mark.parametrize("pattern", ["YYYY-MM-DD", "%d/%m", "%Y%Y", "%Q", ""])
def test_a_pattern_that_is_none_is_refused(prepare, clean, pattern):
    with pytest.raises(InputError, match="strptime pattern"):
        prepare(clean, date_format=pattern)


def test_a_pattern_that_does_not_fit_is_named(prepare, clean):
    with pytest.raises(InputError, match=r"(?s)90  dropped: missing or unreadable date.*--date-format"):
        prepare(clean, split="time", date_format="%d/%m/%Y")
