"""The built-in sample: synthetic hotel reviews, drawn from a seed, with known tastes and qualities planted in them.

Each guest cares about two aspects, one more than the other, and has a way of speaking. Each hotel is good or bad at
each aspect. A review names an aspect that the guest cares about and says how the hotel does at it.
"""

import dataclasses

import numpy as np
import pyarrow as pa

from exrec_jax.data.corpus.format import SCHEMA, Corpus

GUESTS, HOTELS, STAYS = 160, 48, 30


@dataclasses.dataclass(frozen=True)
class Aspect:
    """Opinions and the details that back them, as (bad, good)."""

    opinions: tuple[tuple[str, ...], tuple[str, ...]]
    details: tuple[tuple[str, ...], tuple[str, ...]]


def _aspect(bad: str, good: str, bad_details: str, good_details: str) -> Aspect:
    return Aspect(
        (tuple(bad.split()), tuple(good.split())), (tuple(bad_details.split("|")), tuple(good_details.split("|")))
    )


ASPECTS = {
    "breakfast": _aspect(
        "bland cold poor",
        "delicious fresh excellent",
        "with stale rolls and thin coffee|and the buffet ran out by eight|with nothing but toast",
        "with eggs cooked to order|and the pastries were still warm|with plenty of local fruit",
    ),
    "bed": _aspect(
        "uncomfortable awful hard",
        "comfortable wonderful great",
        "and the springs kept us awake|with a dip in the middle|and we woke up aching",
        "and we slept until noon|with crisp cotton sheets|with a choice of pillows",
    ),
    "staff": _aspect(
        "rude unhelpful careless",
        "friendly kind lovely",
        "and nobody answered the phone|and they lost our booking twice|and they left us waiting at the desk",
        "and they remembered our names|and they found us a table for dinner|and they let us check in early",
    ),
    "location": _aspect(
        "bad inconvenient terrible",
        "perfect ideal superb",
        "with no shops for miles|and we needed a taxi for everything|beside a motorway",
        "just steps from the station|and we walked to every museum|on a square by the river",
    ),
    "pool": _aspect(
        "dirty tiny disappointing",
        "beautiful clean fantastic",
        "with leaves floating in it|and it was closed half of the day|with no towels to be had",
        "with loungers in the sun|and it was heated all evening|and the children never left it",
    ),
    "bathroom": _aspect(
        "filthy horrible dirty",
        "gorgeous clean elegant",
        "with mould on the tiles|and the shower only dripped|with a drain that smelled",
        "with a deep marble tub|and the shower had real pressure|with thick towels every day",
    ),
    "view": _aspect(
        "ugly dull grim",
        "stunning beautiful amazing",
        "with a brick wall outside|over the bins and the car park|and scaffolding hid the sky",
        "across the whole harbour|with mountains at sunrise|over the rooftops of town",
    ),
    "wifi": _aspect(
        "slow useless weak",
        "fast excellent strong",
        "and it dropped in every call|and it only worked in the lobby|with a fee for each device",
        "and it held up through video calls|in every corner of the building|with no password to type",
    ),
}
VOICES = (
    "the {feature} was {opinion} {detail}",
    "we found the {feature} {opinion} {detail}",
    "{opinion} {feature} {detail}",
    "i thought the {feature} was really {opinion} {detail}",
)


@dataclasses.dataclass(frozen=True)
class Planted:
    """The truth behind the sample: each guest's aspects, the favourite first, and what each hotel is good at."""

    tastes: dict[str, tuple[str, ...]]
    good_at: dict[str, frozenset[str]]


def make_sample(seed: int = 0) -> tuple[Corpus, Planted]:
    # RandomState's stream is frozen, so a run on the sample resumes under any later NumPy.
    random = np.random.RandomState(seed)
    names = list(ASPECTS)
    tastes = {f"u{n}": tuple(names[a] for a in random.permutation(len(names))[:2]) for n in range(GUESTS)}
    standards = random.uniform(0.3, 0.9, HOTELS)
    good_at = {f"i{n}": frozenset(a for a in names if random.rand() < standards[n]) for n in range(HOTELS)}
    rows: dict[str, list[dict[str, object]]] = {"train": [], "validation": [], "test": []}
    for guest, cares in tastes.items():
        voice, generosity = random.randint(len(VOICES)), random.normal(0, 0.3)
        for stay, number in enumerate(random.permutation(HOTELS)[:STAYS]):
            hotel = f"i{number}"
            feature = names[random.randint(len(names))] if random.rand() < 0.1 else cares[int(random.rand() < 0.2)]
            good = feature in good_at[hotel]
            aspect = ASPECTS[feature]
            # A hotel tends to earn one word and to be known for one thing, though guests vary.
            opinion, detail = (
                choices[good][(habit if random.rand() < 0.7 else random.randint(3)) % 3]
                for choices, habit in ((aspect.opinions, number), (aspect.details, number // 3))
            )
            template = VOICES[voice if random.rand() < 0.8 else random.randint(len(VOICES))]
            stars = 1.3 + 2.3 * good + 1.2 * standards[number] + generosity + random.normal(0, 0.3)
            split = "test" if stay < 3 else "validation" if stay < 6 else "train"
            rows[split].append(
                {
                    "user": guest,
                    "item": hotel,
                    "rating": float(np.clip(round(stars), 1, 5)),
                    "text": template.format(feature=feature, opinion=opinion, detail=detail),
                    "feature": feature,
                    "opinion": opinion,
                }
            )
    splits = {split: pa.Table.from_pylist(part, SCHEMA) for split, part in rows.items()}
    info = {"source": "the built-in sample of synthetic hotel reviews", "synthetic": True, "rating_scale": [1.0, 5.0]}
    return Corpus(splits, info), Planted(tastes, good_at)


def ten_guests() -> Corpus:
    """A part of the sample that trains in seconds: 90 training rows, and 20 in each other split."""
    splits = {}
    for name, table in make_sample()[0].splits.items():
        rows, kept = table.to_pylist(), 9 if name == "train" else 2
        chosen = [row for n in range(10) for row in [row for row in rows if row["user"] == f"u{n}"][:kept]]
        splits[name] = pa.Table.from_pylist(chosen, table.schema)
    return Corpus(splits, {"rating_scale": [1.0, 5.0], "synthetic": True})
