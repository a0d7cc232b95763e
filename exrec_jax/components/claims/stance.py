"""Whether a sentence praises or complains: only where its words, its review's rating and its vector agree."""

import numpy as np
import pyarrow as pa

PRAISE, COMPLAINT = 1, -1
# On a scale from 0 to 1. From 1 to 5, these are 3.5 and 2.5 stars.
LIKED, DISLIKED = 0.625, 0.375
_FEWEST_EXAMPLES, _MOST_EXAMPLES, _PENALTY = 30, 20_000, 0.002
# A score of the probe that leaves no doubt. With too few examples for a probe, the words and the rating decide.
_UNPROBED = 0.6
# The least score of a sentence that calls itself a complaint. Its mild words would mislead the probe.
_ANNOUNCED = 0.55


def level_of(ratings: np.ndarray | float, scale: tuple[float, float]) -> np.ndarray:
    """Puts ratings on a scale from 0 to 1. No rating lies in the middle, and a scale of one value at the top."""
    low, high = scale
    return np.nan_to_num((np.asarray(ratings) - low) / (high - low) if high > low else np.ones_like(ratings), nan=0.5)


def stances_for(level: float) -> tuple[int, ...]:
    """A high rating is explained by praise, a low one by a complaint, and a middling one by either."""
    return (PRAISE,) if level >= LIKED else (COMPLAINT,) if level <= DISLIKED else (PRAISE, COMPLAINT)


def probe(vectors: np.ndarray, labels: np.ndarray) -> np.ndarray | None:
    """Ridge regression from vectors to the labels +1 and -1, with both classes weighing alike. 0 is no label."""
    classes = [np.flatnonzero(labels == label) for label in (PRAISE, COMPLAINT)]
    if min(map(len, classes)) < _FEWEST_EXAMPLES:
        return None
    good, bad = (vectors[rows[:: -(-len(rows) // _MOST_EXAMPLES)]].astype(np.float32) for rows in classes)
    centre = (good.mean(0) + bad.mean(0)) / 2
    scatter = sum((side - centre).T @ (side - centre) / (2 * len(side)) for side in (good, bad))
    weights = np.linalg.solve(scatter + _PENALTY * np.eye(len(centre)), (good.mean(0) - bad.mean(0)) / 2)
    parts = np.array_split(vectors, -(-len(vectors) // _MOST_EXAMPLES))
    return np.concatenate([(part - centre) @ weights.astype(np.float32) for part in parts])


def judge_stances(sentences: pa.Table, levels: np.ndarray, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns each sentence's stance, or 0, and the doubt about it, in the units of a penalty.

    A sentence with no word of praise or blame takes the stance of its rating, if its vector is firmly on that side.
    One with both is, on the same condition, a complaint.
    A contented reviewer's harsh words are mostly about something else, and an angry one's kind words may be sarcasm.
    So a sentence that goes against its rating must be a concession, or say directly what it judges,
    and must not follow talk of another product.
    Kind words under the top rating are lost only if the vector is clearly against them.
    """
    praise, blame, concedes, direct, announces = (
        sentences[name].to_numpy() for name in ("praise", "blame", "concedes", "direct", "announces")
    )
    rated = (levels >= LIKED).astype(int) - (levels <= DISLIKED)
    neutral, mixed = praise + blame == 0, (praise > 0) & (blame > 0)
    stances = np.where(neutral, rated, np.where(blame > 0, COMPLAINT, PRAISE))
    scores = probe(vectors, np.where((stances == rated) & ~mixed & (~neutral | neutral.all()), stances, 0))
    agreement = np.where(mixed, 0, _UNPROBED) if scores is None else scores * stances
    agreement = np.where(announces, np.maximum(agreement, _ANNOUNCED), agreement)
    against = (stances * rated < 0) & ~(concedes & (stances == COMPLAINT))
    least = np.where(neutral | mixed, 0.3, np.where((stances == PRAISE) & (levels == 1), -0.2, 0.05))
    sure = np.where(against, direct & (agreement > 0.4), agreement > least)
    sure &= (stances == rated) | announces | ~sentences["after_rival"].to_numpy()
    doubt = np.where(stances * rated > 0, 1.5, 2.2) * (_UNPROBED - agreement).clip(0) + 0.2 * (stances != rated)
    unsaid = np.where(stances == PRAISE, 1.0, 0.7) * (neutral & ~neutral.all())
    return np.where(sure, stances, 0), doubt + 0.6 * against + 0.6 * mixed + unsaid
