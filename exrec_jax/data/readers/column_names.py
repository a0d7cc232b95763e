"""The names that shops and public dumps give their columns, and how surely each one marks a role."""

import functools
import re
from collections.abc import Iterable

from exrec_jax.data.readers.rows import bare

_REVIEWERS = "user reviewer customer critic member guest buyer client"
_PEOPLE = f"{_REVIEWERS} author"
_THINGS = "item product business hotel movie film book listing restaurant offering"
_RARER_PEOPLE = "consumer profile account shopper"
_RARER_THINGS = "game app beer wine recipe place venue course clothing gmap businessunit"


def _joined(nouns: str, suffixes: str) -> str:
    return " ".join(noun + suffix for noun in nouns.split() for suffix in suffixes.split())


# For each role, ranks of names in their bare spelling, the surest first.
USUAL = {
    "user": [
        _joined(_PEOPLE, "id no number") + " uid",
        _PEOPLE,
        "email customeremail revieweremail authoremail useremail",
        _joined(_PEOPLE, "name"),
        _joined(_RARER_PEOPLE, "id userid") + " steamid " + _joined(_PEOPLE, "uuid externalid"),
        _joined(f"{_PEOPLE} {_RARER_PEOPLE}", "email emailaddress") + " emailaddress commentauthoremail",
        _joined(f"{_PEOPLE} {_RARER_PEOPLE}", "name displayname fullname nickname login") + " reviewedby",
        "displayname nickname screenname",
    ],
    "item": [
        "parentasin",
        _joined(_THINGS, "id no number") + " asin iid",
        _THINGS + " sku productsku producthandle isbn",
        _joined(_THINGS, "name title"),
        _joined(_THINGS, "externalid code ids") + " asins skus commentpostid entitypkvalue itemreviewedsku",
        _joined(_RARER_THINGS, "id"),
        _joined(_RARER_THINGS, "name title") + " itemreviewedname",
    ],
    "rating": [
        "rating ratings stars star overall starrating overallrating reviewrating reviewscore",
        "score rate",
        "ratingoverall ratingsoverall overallscore",
        "ratingvalue ratingstars ratingscore reviewpoints numberofstars userrating customerrating",
        "votedup recommended isrecommended recommend recommendation liked thumb thumbs",
    ],
    "text": [
        "text reviewtext reviewbody reviewcontent review body comment comments content feedback blurb explanation",
        "reviewmessage reviewcomment reviewdescription reviewdetail",
        "sentence message description",
        "userreview customerreview yourreview feedbacktext messagebody testimonial msg detail",
    ],
    "time": [
        "unixreviewtime timestamp",
        "reviewdate reviewtime",
        "date time datetime createdat datecreated created submittedat publishedat",
        "creationdate createddate datepublished submissiontime timestampcreated",
    ],
    "feature": ["feature"],
    "opinion": ["opinion"],
    "polarity": ["polarity"],
    "split": ["split"],
    "title": [_joined(f"{_THINGS} {_RARER_THINGS}", "title name"), _THINGS + " title name"],
    # A second identity, which tells apart the people who share an ID.
    "email": [
        "email emailaddress commentauthoremail " + _joined(f"{_PEOPLE} {_RARER_PEOPLE}", "email"),
        f"commentauthor reviewerdisplayname displayname nickname {_joined(_PEOPLE, 'name')} {_PEOPLE}",
    ],
    # `moderation` finds these, since several columns may count at once.
    "status": [],
}
_PERSON, _THING = set(f"{_PEOPLE} {_RARER_PEOPLE}".split()), set(f"{_THINGS} {_RARER_THINGS}".split())
_OTHER_PARTIES = {"reply", "replies", "response", "companyreply", "seller", "vendor", "owner", "shop", "store"}
# The roles that may lie inside an object, and whose fields they are if not the review's own.
_OWNERS = {"user": _PERSON, "email": _PERSON, "item": _THING, "rating": set(), "text": set(), "time": set()}
# How MongoDB, WordPress and feeds box a plain value.
_BOX = re.compile(r"(\.(\$\w+|value|rendered|label))+$")
_IN_REVIEW, _NEAR, _FAR = range(3)


def usual_names(role: str) -> list[str]:
    return " ".join(USUAL[role]).split()


def candidates(role: str, names: Iterable[str]) -> list[list[str]]:
    """The columns that could play a role, in groups of equals, the likeliest first."""
    ranks = {name: rank for name in names if (rank := _rank(role, name))}
    # A book has an author too, so a column that says whose the review is comes first.
    if role == "user" and any(re.search(_REVIEWERS.replace(" ", "|") + "|review", name) for name in ranks):
        ranks = {name: (_says_only_author(name), *rank) for name, rank in ranks.items()}
    return [[name for name in ranks if ranks[name] == rank] for rank in sorted(set(ranks.values()))]


def _says_only_author(name: str) -> bool:
    return "author" in name and not re.search("review|comment", name)


@functools.lru_cache(maxsize=4096)
def _rank(role: str, name: str) -> tuple[int, ...] | None:
    """Lower is surer: by where the field lies, then by its name's rank, then by whether it is the whole name."""
    found = [
        (distance, rank, spelling != bare(name))
        for distance, spelling in _spellings(role, name)
        for rank, usual in enumerate(USUAL[role])
        if spelling in usual.split()
    ]
    return min(found, default=None)


def _spellings(role: str, name: str) -> Iterable[tuple[int, str]]:
    yield _NEAR, bare(name)
    if role not in _OWNERS:
        return
    # `Review Stars`, `Review Created (UTC)`, and WooCommerce's `comment_content`, which elsewhere is the shop's reply.
    plain = bare(re.sub(r"\s\(.*\)$", "", name))
    for distance, prefix in ((_NEAR, "review"), (_NEAR, "reviews"), (_FAR, "comment")):
        yield distance, plain.removeprefix(prefix)
    for path in (name, _BOX.sub("", name)):
        *parents, field = map(bare, re.split(r"[./\[]|__", path))
        start = max((at + 1 for at, parent in enumerate(parents) if parent in ("review", "reviews")), default=0)
        for cut in range(start, len(parents) + 1):
            # `product.rating` is an average, and `reply.text` is the shop's.
            if others := set(parents[start:cut]) - _OWNERS[role]:
                if others.isdisjoint(_PERSON | _THING | _OTHER_PARTIES):
                    yield _FAR, "".join([*parents[cut:], field])
            else:
                own = _IN_REVIEW if start and not _OWNERS[role] else _NEAR
                yield own if path == name else _FAR, "".join([*parents[cut:], field])
