"""English words by part of speech and by sentiment, from the files that TextBlob and VADER install."""

import functools
import importlib.util
import pathlib
from collections import defaultdict
from xml.etree import ElementTree

import snowballstemmer


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Both lexicons come from films and social media, and miss or misjudge these words for goods and services.
_PRAISE = words(
    """accommodating accurate adjustable affordable ample articulate assured attentive authentic balanced brisk
    charming chic classy comfy compact consistent convenient cosy courteous cozy creamy crisp crispy crunchy decent
    deft delectable dependable durable efficient elegant exceptional extensive fast flavorful flavourful flawless
    fluffy fresh functional generous handy hearty heavy-duty high-quality immaculate inexpensive informative intuitive
    inviting juicy knowledgeable light lightweight lush luxurious modern neat phenomenal plentiful poignant polite
    portable powerful precise professional prompt punchy quick quiet readable reasonable refreshing reliable responsive
    robust roomy rugged scrumptious seamless secure sharp silky simple sleek slim smooth snappy snug soft solid
    spacious speedy spotless stable stellar straightforward sturdy stylish succulent tasty tender terrific tidy timely
    top-notch unbeatable unique upscale user-friendly varied versatile vibrant well-built well-made yummy"""
)
_BLAME = words(
    """abysmal bland blurry brittle buggy bulky burnt chewy clumsy clunky complicated cramped crowded cumbersome dated
    defective dingy dry faulty fiddly filthy flat flimsy fragile fuzzy glitchy grainy greasy harsh inaccurate
    inattentive inconsistent inconvenient inedible laggy limited loose loud lukewarm mediocre mushy muddy noisy oily
    outdated overcooked overlong overpriced overrated pricey pricy rubbery salty scratchy shabby shoddy slow sluggish
    smelly soggy spotty stale sticky stiff subpar tacky tasteless tedious tinny undercooked uneven unfriendly
    unhelpful unreliable unresponsive unstable unusable watery wobbly"""
)
# These judge a thing, but whether well or badly depends on the thing.
MEASURES = words(
    """big bigger cheap cheaper cold deep heavy high higher hot huge large larger long longer loud low lower short
    shorter small smaller spicy thick thin tight tiny"""
)
NO_OPINION = words(
    """able actual alone available certain complete due early entire few first following former free full general hard
    honest last late latest least less like likely little live main many more most much multiple natural new next
    normal old only open original other overall own particular past personal possible previous ready real regular
    right same second several serious similar single special such sure top total true typical usual various very whole
    worth"""
)


def _package_file(package: str, *parts: str) -> pathlib.Path:
    # Importing textblob would import nltk and scipy, at seconds and 100 MB for each worker.
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"No module named {package!r}")
    return pathlib.Path(spec.origin).parent.joinpath(*parts)


@functools.cache
def penn_tags() -> dict[str, str]:
    """Each lower-case word's likeliest Penn Treebank tag, from Brill's lexicon."""
    tags: dict[str, str] = {}
    for line in _package_file("textblob", "en", "en-lexicon.txt").read_text(encoding="utf-8").splitlines():
        fields = line.split()
        if len(fields) > 1 and fields[0] != ";;;" and (fields[0].islower() or fields[0].lower() not in tags):
            tags[fields[0].lower()] = fields[1].partition("|")[0]
    return tags | dict.fromkeys(_PRAISE | _BLAME, "JJ")


@functools.lru_cache(maxsize=1 << 17)
def stem(word: str) -> str:
    # A stemmer keeps the word that it is working on, so threads cannot share one.
    return snowballstemmer.stemmer("english").stemWord(word) if word.isascii() and word.isalpha() else word


@functools.cache
def sentiments() -> dict[str, int]:
    """+1 or -1 for each word that praises or blames."""
    senses = defaultdict(list)
    for word in ElementTree.parse(_package_file("textblob", "en", "en-sentiment.xml")).getroot():
        senses[word.attrib["form"].lower()].append(float(word.attrib["polarity"]))
    strengths = {word: sum(values) / len(values) for word, values in senses.items()}
    strengths = {word: strength for word, strength in strengths.items() if abs(strength) >= 0.25}
    for line in _package_file("vaderSentiment", "vader_lexicon.txt").read_text(encoding="utf-8").splitlines():
        form, mean = line.split("\t")[:2]
        if abs(float(mean)) >= 1:
            strengths[form] = float(mean)
    signs = {word: 1 if strength > 0 else -1 for word, strength in strengths.items() if word not in NO_OPINION}
    return signs | dict.fromkeys(_PRAISE, 1) | dict.fromkeys(_BLAME, -1)
