"""Explanations as they are shown in a terminal."""

import itertools
import json

from etils import epath

from exrec_jax.inference.requests import Explanation
from exrec_jax.text import printable


def format_explanation(explanation: Explanation) -> str:
    lines = [f'"{explanation.text}" (quoted from a review)' if explanation.quote else explanation.text]
    if explanation.rating is not None:
        lines.append(f"  rating: {explanation.rating:.2f}")
    lines += [f"  evidence: {sentence}" for sentence in explanation.evidence]
    if explanation.cold_start:
        lines.append("  cold start: this user or item was not in the training reviews")
    return "\n".join(map(printable, lines))


def format_examples(folder: epath.Path, rows: int, synthetic: bool, count: int = 5) -> str:
    """Shows evenly spaced rows of an evaluation folder's predictions."""
    lines = ["Some explanations" + (", for synthetic reviews:" if synthetic else ":")]
    with (folder / "predictions.jsonl").open("rb") as file:
        for line in itertools.islice(file, 0, rows, -(-rows // count)):
            row = json.loads(line)
            predicted, given = ("" if row[k] is None else f"({row[k]:.1f}) " for k in ("predicted_rating", "rating"))
            lines.append(f"  user {row['user']}, item {row['item']}")
            lines.append(f"    model:    {predicted}{row['explanation']}")
            lines.append(f"    reviewer: {given}{row['reference']}")
    return "\n".join(map(printable, lines))
