"""Reads and compares what runs have written."""

import json

import pytest


def _lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def manifest(run):
    return json.loads((run / "manifest.json").read_text())


def config(run):
    return json.loads((run / "config.json").read_text())


def scores(run, folder="test"):
    return json.loads((run / "eval" / folder / "scores.json").read_text())


def predictions(run):
    return _lines(run / "eval/test/predictions.jsonl")


def outputs(run):
    return [(row["explanation"], row["predicted_rating"], row["evidence"]) for row in predictions(run)]


def log(run):
    """The training log without its timings."""
    return [{k: v for k, v in line.items() if k != "examples_per_second"} for line in _lines(run / "metrics.jsonl")]


def checkpoints(run):
    return sorted(int(entry.name) for entry in (run / "checkpoints").iterdir() if entry.name.isdecimal())


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_agree(run, reference):
    """Every logged loss term is within 1e-4, and every test row is answered once, in order and alike."""
    largest = 0
    for line, expected in zip(log(run), log(reference), strict=True):
        assert line.pop("gradient_norm", 0) == pytest.approx(expected.pop("gradient_norm", 0), rel=1e-3)
        assert line == pytest.approx(expected, abs=1e-4)
        largest = max(largest, abs(line["loss"] - expected["loss"]))
    print(f"largest difference in loss: {largest:.1e}")
    for row, expected in zip(predictions(run), predictions(reference), strict=True):
        assert row.pop("predicted_rating") == pytest.approx(expected.pop("predicted_rating"), abs=1e-4)
        assert row == expected
    assert scores(run)["scores"]["text_ppl"] == pytest.approx(scores(reference)["scores"]["text_ppl"], rel=1e-4)
