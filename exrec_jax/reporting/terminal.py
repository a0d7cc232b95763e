"""Explanations and scores as they are shown in a terminal."""

import itertools
import json
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from etils import epath
from tabulate import tabulate

from exrec_jax.evaluation.metrics.registry import FLOORS, MAIN_METRICS, RANKING, format_value, in_order
from exrec_jax.evaluation.results import WORDS
from exrec_jax.recommender.answers import Explanation
from exrec_jax.text.words import printable


def format_explanation(explanation: Explanation) -> str:
    shown = f'"{explanation.display}" (quoted from a review)' if explanation.quote else explanation.display
    lines = [f"Nothing to show ({explanation.declined})." if explanation.declined else shown]
    if explanation.title:
        lines.append(f"  item: {explanation.title}")
    if explanation.rating is not None:
        predicted = explanation.predicted_rating
        asked = f" (asked for; predicted {predicted:.2f})" if predicted not in (None, explanation.rating) else ""
        lines.append(f"  rating: {explanation.rating:.2f}{asked}")
    if explanation.aspect:
        lines.append(f"  {explanation.aspect}: {explanation.backers} agree, {explanation.disputers} disagree")
    lines += [f"  evidence: {sentence}" for sentence in explanation.evidence]
    if explanation.caveat:
        lines.append(f"  caveat: {explanation.caveat} ({explanation.caveat_backers} reviewers)")
    if explanation.user_evidence:
        lines.append(f"  this user wrote: {explanation.user_evidence}")
    if not explanation.checked and not explanation.declined:
        lines.append("  unchecked: nothing has held this sentence against the reviews")
    for side, new in (("user", explanation.new_user), ("item", explanation.new_item)):
        lines += [f"  cold start: this {side} was not in the training reviews"] * new
    lines += [f"  note: {note}" for note in explanation.notes]
    return "\n".join(map(printable, lines))


def format_evaluation(result: Mapping[str, Any], folder: epath.Path, synthetic: bool) -> str:
    """The scores and some sentences of an evaluation folder. Without rows of text there are only lists to score."""
    if result["rows"]:
        return f"{format_scores(result)}\n\n{_examples(folder, result['rows'], synthetic)}"
    return _lists(result) if result["ranking"] else format_scores(result)


def _examples(folder: epath.Path, rows: int, synthetic: bool, count: int = 5) -> str:
    """Shows evenly spaced rows of an evaluation folder's predictions."""
    lines = ["Some explanations" + (", for synthetic reviews:" if synthetic else ":")]
    with (folder / "predictions.jsonl").open("rb") as file:
        for line in itertools.islice(file, 0, rows, -(-rows // count) or 1):
            row = json.loads(line)
            predicted, given = ("" if row[k] is None else f"({row[k]:.1f}) " for k in ("predicted_rating", "rating"))
            shown = f"[declined: {row['declined']}]" if row.get("declined") else row.get("display", row["explanation"])
            lines.append(f"  user {row['user']}, item {row['item']}")
            lines.append(f"    model:    {predicted}{shown}")
            lines.append(f"    reviewer: {given}{row['reference']}")
    return "\n".join(map(printable, lines))


def format_scores(result: Mapping[str, Any]) -> str:
    """Returns scores.json, or what `exrec score` found, as a block for the terminal."""
    heading = f"{result['rows']:,} {result.get('split', 'scored')} rows, protocol {result['protocol']}"
    if "split" in result:
        heading += f"; of each row the model saw {', '.join(result['sees']) or 'only the user and the item'}"
    scores, floors = result["scores"], result.get("floors")
    if floors:
        table = _beside_floors(scores, floors, MAIN_METRICS)
    else:
        cells = [[name, format_value(name, scores[name], extra_digits=2)] for name in in_order(scores)]
        table = tabulate(cells, tablefmt="plain", disable_numparse=True, colalign=["left", "right"])
    if result.get("ranking"):
        table += f"\n\n{_lists(result)}"
    notes = [f"{name}: {signature}" for name, signature in result["signatures"].items()]
    if floors and result["vocabulary"] != WORDS:
        notes.append(f"text_ppl counts tokens of {result['vocabulary']}, so the unigram model's is not comparable")
    missing = result["unavailable"]
    for cure in dict.fromkeys(missing.values()):
        notes.append(f"{', '.join(name for name in missing if missing[name] == cure)} unavailable: {cure}")
    wrapped = [textwrap.fill(printable(note), 100, subsequent_indent="  ", break_long_words=False) for note in notes]
    return "\n".join([heading, table, *wrapped])


def _lists(result: Mapping[str, Any]) -> str:
    heading = f"Ten recommendations for each of {result['ranking']['users']:,} users who liked a {result['split']} item"
    return f"{heading}\n{_beside_floors(result['scores'], result['floors'], RANKING)}"


def _beside_floors(
    scores: Mapping[str, float], floors: Mapping[str, Mapping[str, float]], metrics: Sequence[str]
) -> str:
    names = [name for name in in_order(scores) if name in metrics]
    systems = {"This model": scores}
    systems |= {FLOORS[floor].title: each for floor, each in floors.items() if each.keys() & metrics}
    cells = [[name, *(format_value(name, values.get(name)) for values in systems.values())] for name in names]
    headers = ["", *(label.replace(" ", "\n", 1) for label in systems)]
    return tabulate(cells, headers, disable_numparse=True, colalign=["left"] + ["right"] * len(systems))
