"""Which column holds the user, the item, the rating and so on, by the names that shops and public dumps give them."""

import functools
import re
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence

from exrec_jax.data.readers.errors import MissingColumn, NeedsPrepareOption
from exrec_jax.data.readers.rows import bare, column_key, is_numbered
from exrec_jax.system.errors import InputError, did_you_mean

_REVIEWERS = "user reviewer customer critic member guest buyer client"
_PEOPLE = f"{_REVIEWERS} author"
_THINGS = "item product business hotel movie film book listing restaurant offering"
_RARER_PEOPLE = "consumer profile account shopper"
_RARER_THINGS = "game app beer wine recipe place venue course clothing gmap businessunit"
REQUIRED = ("user", "item", "rating", "text")
# Reviews can be read without these, so the first of two candidates is taken, and printed.
_FIRST_WILL_DO = ("title", "email", "review", "group")


def _joined(nouns: str, suffixes: str) -> str:
    return " ".join(noun + suffix for noun in nouns.split() for suffix in suffixes.split())


# For each role, ranks of names in their bare spelling, the surest first.
USUAL = {
    "user": [
        _joined(_PEOPLE.replace("guest ", ""), "id no number") + " uid",
        _joined("guest", "id no number"),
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
        _joined(_RARER_THINGS, "name title") + " itemreviewedname packagename locationid",
    ],
    "rating": [
        "rating ratings stars star overall starrating overallrating reviewrating reviewscore",
        "score rate",
        "ratingoverall ratingsoverall overallscore",
        "ratingvalue ratingstars ratingscore reviewpoints numberofstars userrating customerrating",
        "reviewerscore reviewerrating grade",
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
        "reviewcreationdate reviewsubmitdateandtime dateadd dateadded createtime",
    ],
    "review": [
        "reviewid reviewsid idreview reviewuuid reviewno reviewnumber",
        "commentid feedbackid recommendationid idproductcomment",
        "id uuid idoid",
    ],
    "feature": ["feature"],
    "opinion": ["opinion"],
    "polarity": ["polarity"],
    "split": ["split"],
    "title": [_joined(f"{_THINGS} {_RARER_THINGS}", "title name"), _THINGS + " title name"],
    "group": ["parentasin itemgroupid productgroupid parentsku parentproductid parenthandle", "handle producthandle"],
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
_WITHOUT = {
    "user": " If there is no reviewer, `user=` reads the reviews as anonymous.",
    "rating": " If there is no rating, `rating=` reads the reviews as unrated; orders and clicks go with --events.",
    "text": " `text=A+B` reads two columns as one.",
}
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
    if re.match(r"id[\W_]", name):
        yield _NEAR, bare(name[2:]) + "id"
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


def parse_columns(columns: str | Mapping[str, str | int] | None, roles: Collection[str] = USUAL) -> dict[str, str]:
    """Reads `user=A,item=B`, or checks the same as a mapping."""
    if isinstance(columns, str):
        pairs: list[list[str]] = []
        for part in filter(str.strip, columns.split(",")):
            if "=" in part:
                pairs.append(part.split("=", 1))
            elif pairs:
                pairs[-1][1] += f",{part}"
            else:
                raise InputError(f"--columns takes ROLE=NAME pairs, such as user=email,text=body, and not {part!r}.")
    else:
        pairs = [[role, str(name)] for role, name in (columns or {}).items()]
    chosen: dict[str, str] = {}
    for role, name in ((role.strip().lower(), column_key(name)) for role, name in pairs):
        if chosen.setdefault(role, name) != name:
            cure = f"To read both, give {shlex.quote(f'text={chosen[role]}+{name}')}" if role == "text" else "Give one"
            raise InputError(f"--columns names the {role} twice: {chosen[role]!r} and {name!r}. {cure}.")
    for role in chosen.keys() - roles:
        raise InputError(f"--columns has no role {role!r}.{did_you_mean(role, roles)} Roles: {', '.join(roles)}.")
    return chosen


def likely_names(chosen: Mapping[str, str], roles: Collection[str] = REQUIRED) -> set[str]:
    """The names by which a header can be recognised. Numbers among them ask for numbered columns."""
    given = {part.strip() for name in chosen.values() for part in name.split("+")} - {""}
    if given and all(map(str.isdigit, given)):
        return given.union(*map(usual_names, roles))
    usual = {name for role in roles if role not in chosen for name in usual_names(role)}
    return usual | {name for name in given if not name.isdigit()}


def find_chosen(
    table: str, names: Collection[str], chosen: Mapping[str, str], flag: str = "--columns"
) -> dict[str, str]:
    """Maps roles to the columns that the flag names: in full, in another spelling, or by the end of a path."""
    roles = {}
    for role, name in chosen.items():
        if name:
            matches = [name] if name in names else [other for other in names if bare(other) == bare(name)]
            ends = [other for other in names if other.endswith(f".{name}")]
            if not matches and len(ends) != 1:
                raise MissingColumn(
                    f"{table} has no column {name!r}, which {flag} names for the {role}."
                    f"{did_you_mean(name, names)} {_listing(names)}"
                )
            roles[role] = (matches or ends)[0]
    return roles


def assign_roles(table: str, filled: Mapping[str, int], chosen: Mapping[str, str], timed: bool) -> dict[str, str]:
    """Maps roles to columns, given how many of its first rows fill each.

    Any role but the item is switched off by choosing the empty name.
    """
    roles = find_chosen(table, filled, chosen)
    free = [name for name in filled if name not in roles.values()]
    options = {}
    for role in USUAL:
        if role not in chosen and (best := _best(role, candidates(role, free), filled)):
            options[role] = best[:1] if role in _FIRST_WILL_DO or (role == "time" and not timed) else best
            free = [name for name in free if name not in options[role]]
    required = [role for role in REQUIRED if role == "item" or chosen.get(role) != ""]
    if missing := [role for role in required if role not in roles and role not in options]:
        raise no_column(table, filled, missing, of_reviews=True)
    for role, best in options.items():
        if len(best) > 1:
            raise NeedsPrepareOption(
                f"{table}: the {role} could be {' or '.join(map(repr, best))}. "
                f"Choose one, as in --columns {shlex.quote(f'{role}={best[0]}')}.",
                "--columns",
            )
        roles[role] = best[0]
    if timed and "time" not in roles:
        raise NeedsPrepareOption(
            f"--split time needs dates, and {table} has none. {_listing(filled)} Use --columns time=NAME.",
            "--columns",
            "--split",
        )
    return roles


def no_column(table: str, names: Collection[str], missing: Sequence[str], *, of_reviews: bool = False) -> MissingColumn:
    if is_numbered(names):
        example = ",".join(f"{role}={number}" for number, role in enumerate(missing, 1))
        return MissingColumn(
            f"{table} seems to have no header. {_listing(names)} Add a header, or give the numbers of the "
            f"{', '.join(missing)} columns, as in --columns {example}."
        )
    return MissingColumn(
        f"{table} has no column with a usual name for the {' or '.join(missing)}. {_listing(names)} "
        f"Name yours with --columns {','.join(f'{role}=NAME' for role in missing)}."
        + "".join(_WITHOUT.get(role, "") for role in missing if of_reviews)
    )


def _best(role: str, groups: list[list[str]], filled: Mapping[str, int]) -> list[str]:
    """The likeliest columns that hold something. An ID must also fill half as many rows as its fullest rival."""
    fullest = max((filled[name] for group in groups for name in group), default=0)
    least = fullest / 2 if role in ("user", "item") else min(fullest, 1)
    return next(filter(None, ([name for name in group if filled[name] >= least] for group in groups)), [])


def _listing(names: Collection[str]) -> str:
    if is_numbered(names):
        return f"Its columns are numbered from 1 to {len(names)}."
    return f"Its columns are {', '.join(repr(name[:40]) for name in list(names)[:30])}."
