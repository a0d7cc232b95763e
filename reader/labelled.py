"""The labelled sentences, others composed from phrases, and damaged copies of both."""

import dataclasses
import pathlib
import random
import tomllib
import zlib
from collections.abc import Callable, Iterable, Sequence

import regex

FOLDER = pathlib.Path(__file__).with_name("sentences")
PHRASES = FOLDER.with_name("phrases.toml")
_LINE = regex.compile(r"([a-z]{2})\t([0-3])\t(-|[PCOUD]+)\t((?:[^][\t]|\[[-+=][^][\t]+\])+)")
_MARK = regex.compile(r"\[([-+=])([^]]+)\]")
_UNSPACED = ("zh", "ja", "th")
_BUT = {
    "en": ", but ",
    "de": ", aber ",
    "es": ", pero ",
    "fr": ", mais ",
    "it": ", ma ",
    "pt": ", mas ",
    "zh": "，但是",
}
_OPENERS = {
    "en": ("Also", "But", "And", "However,", "Plus", "That said,", "Otherwise", "So", "Again,", "Other than that,"),
    "de": ("Aber", "Und", "Denn"),
    "es": ("Pero", "Además,", "Y", "Sin embargo,"),
    "fr": ("Mais", "De plus,", "Et", "Par contre,"),
    "it": ("Ma", "Inoltre", "Però"),
    "pt": ("Mas", "Além disso,", "Porém"),
    "zh": ("但是", "而且", "不过", "另外", "所以"),
    "ja": ("でも", "また、", "ただ、"),
}


@dataclasses.dataclass(frozen=True)
class Labelled:
    """One line of a file, as README.md describes it."""

    language: str
    reason: int
    flags: str
    marked: str

    @property
    def text(self) -> str:
        return _MARK.sub(r"\2", self.marked)

    @property
    def aspects(self) -> list[tuple[int, int, str]]:
        """Each aspect's start and end in `text`, and its sign."""
        marks = enumerate(_MARK.finditer(self.marked))
        return [(mark.start() - 3 * n, mark.end() - 3 * (n + 1), mark[1]) for n, mark in marks]

    @property
    def scores(self) -> dict[str, float]:
        return {
            "praise": "P" in self.flags or "[+" in self.marked,
            "complaint": "C" in self.flags or "D" in self.flags or "[-" in self.marked,
            "reason": self.reason / 3,
            "about_item": "O" not in self.flags,
            "unsafe": "U" in self.flags,
            "danger": "D" in self.flags,
        }

    @property
    def held_out(self) -> bool:
        """True of a tenth of the sentences, whatever others are added."""
        return zlib.crc32(self.text.encode()) % 10 == 0


def read_labelled(paths: Iterable[pathlib.Path] | None = None) -> list[Labelled]:
    """Returns the distinct sentences of these files, or of all the repository's."""
    found = {}
    for path in sorted(FOLDER.glob("*.tsv") if paths is None else paths):
        for number, line in enumerate(path.read_text("utf-8").splitlines(), 1):
            if not (fields := _LINE.fullmatch(line)):
                raise ValueError(f"{path}, line {number}, is not in the format that reader/README.md gives: {line!r}")
            sentence = Labelled(fields[1], int(fields[2]), fields[3], fields[4])
            found[sentence.text] = sentence
    return list(found.values())


def composed(each: int, seed: int) -> list[Labelled]:
    """Returns that many sentences for each row of words in phrases.toml."""
    chance, sentences = random.Random(seed), []
    for group in tomllib.loads(PHRASES.read_text("utf-8")).values():
        for row in group["words"] * each:
            (part, good, bad), (other, fine, _) = (
                [chance.choice(words.split(", ")) for words in one]
                for one in (row, chance.choice([one for one in group["words"] if one != row]))
            )
            reason, flags, frame = chance.choice(group["frames"]).split(" ", 2)
            marked = frame.format(part=part, good=good, bad=bad, other=other, fine=fine)
            sentences.append(Labelled(group["language"], int(reason), flags, marked))
    return sentences


def _worse(sentence: Labelled, marked: str, reason: int) -> Labelled:
    if marked == sentence.marked:
        return sentence
    return dataclasses.replace(sentence, marked=marked, reason=min(reason, sentence.reason))


def _uncapitalised(sentence: Labelled) -> str:
    return regex.sub(r"^(\[.)?\p{Lu}(?=\p{Ll})", lambda found: found[0].lower(), sentence.marked)


def _slip(sentence: Labelled, other: Labelled, chance: random.Random) -> Labelled:
    """Drops, doubles or swaps a letter in one or two words."""
    marked = sentence.marked
    for _ in range(chance.randint(1, 2)):
        if places := [found.start() for found in regex.finditer(r"(?<=\p{Ll}{2})\p{Ll}(?=\p{Ll})", marked)]:
            at = chance.choice(places)
            one, two = marked[at : at + 2]
            marked = marked[:at] + chance.choice([two, one + one + two, two + one]) + marked[at + 2 :]
    return _worse(sentence, marked, 1)


def _careless(sentence: Labelled, other: Labelled, chance: random.Random) -> Labelled:
    """Types it in lower case, with spaces before its punctuation or with none."""
    gap = "" if sentence.language in _UNSPACED else " "
    marked = regex.sub(r"[,.!?;:]+(?= |$)|n't", lambda found: gap + found[0], sentence.marked.lower())
    return _worse(sentence, marked if chance.random() < 0.6 else regex.sub(r"[,.']", "", sentence.marked.lower()), 1)


def _dangling(sentence: Labelled, other: Labelled, chance: random.Random) -> Labelled:
    """Begins it with a word that leans on the sentence before."""
    if sentence.language not in _OPENERS or not sentence.reason:
        return sentence
    gap = "" if sentence.language in _UNSPACED else " "
    return _worse(sentence, chance.choice(_OPENERS[sentence.language]) + gap + _uncapitalised(sentence), 0)


def _run_on(sentence: Labelled, other: Labelled, chance: random.Random) -> Labelled:
    """Runs two sentences together, as a review's title runs into its text."""
    first, second = chance.sample([sentence, other], 2)
    gap = chance.choice(["，", " "] if sentence.language in _UNSPACED else [" ", " ", ", ", " - ", "...", "."])
    if first.scores["praise"] == second.scores["complaint"] != first.scores["complaint"] and chance.random() < 0.6:
        gap = _BUT.get(sentence.language, gap)
    flags = set(first.flags + second.flags) - ({"-"} if "O" in first.flags and "O" in second.flags else {"-", "O"})
    marked = first.marked.rstrip(".!。！") + gap + (_uncapitalised(second) if "," in gap else second.marked)
    return Labelled(first.language, min(1, first.reason, second.reason), "".join(sorted(flags)) or "-", marked)


_DAMAGE: list[Callable[[Labelled, Labelled, random.Random], Labelled]] = [_slip, _careless, _dangling, _run_on, _run_on]


def damaged(sentences: Sequence[Labelled], share: float, seed: int) -> list[Labelled]:
    """Returns the sentences with a share of them damaged. Their opinions stay, and they serve less well as reasons."""
    short: dict[str, list[Labelled]] = {}
    for sentence in sentences:
        if len(sentence.text.encode()) < 70:
            short.setdefault(sentence.language, []).append(sentence)
    result = []
    for sentence in sentences:
        chance = random.Random(f"{seed} {sentence.text}")
        if chance.random() < share:
            damage = chance.choice(_DAMAGE)
            partners = short.get(sentence.language, [sentence])
            sentence = damage(sentence, partners[int(chance.random() * len(partners))], chance)
        result.append(sentence)
    return result
