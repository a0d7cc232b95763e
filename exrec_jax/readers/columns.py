"""Which column holds the user, the item, the rating and so on."""

import shlex
from collections.abc import Collection, Mapping

from exrec_jax.errors import InputError, did_you_mean
from exrec_jax.readers.limits import RefusedError
from exrec_jax.readers.rows import bare, column_key

REQUIRED = ("user", "item", "rating", "text")


def _ids(*nouns: str) -> str:
    return " ".join(noun + suffix for noun in nouns for suffix in ("id", "no", "number"))


_PEOPLE = ("user", "reviewer", "customer", "author", "critic", "member", "guest", "buyer", "client")
_THINGS = ("item", "product", "business", "hotel", "movie", "film", "book", "listing", "restaurant", "offering")
# For each role, ranks of names in their bare spelling. Two columns of the best rank present are an ambiguity.
_USUAL = {
    "user": [
        _ids(*_PEOPLE) + " uid",
        " ".join(_PEOPLE),
        "email customeremail revieweremail authoremail useremail",
        " ".join(noun + "name" for noun in _PEOPLE),
    ],
    "item": [
        "parentasin",
        _ids(*_THINGS) + " asin iid",
        " ".join(_THINGS) + " sku productsku producthandle isbn",
        " ".join(noun + suffix for noun in _THINGS for suffix in ("name", "title")),
    ],
    "rating": [
        "rating ratings stars star overall starrating overallrating reviewrating reviewscore",
        "score rate",
        "votedup recommended isrecommended recommend recommendation liked thumb thumbs",
    ],
    "text": [
        "text reviewtext reviewbody reviewcontent review body comment comments content feedback blurb explanation",
        "reviewmessage",
        "sentence message description",
    ],
    "time": [
        "unixreviewtime timestamp",
        "reviewdate reviewtime",
        "date time datetime createdat datecreated created submittedat publishedat",
    ],
    "feature": ["feature"],
    "opinion": ["opinion"],
    "polarity": ["polarity"],
    "split": ["split"],
    "title": [
        " ".join(noun + suffix for noun in (*_THINGS, "game", "app") for suffix in ("title", "name")),
        " ".join(_THINGS) + " title name",
    ],
    # A second identity, which tells apart the people who share an ID.
    "email": [
        "email emailaddress commentauthoremail " + " ".join(noun + "email" for noun in _PEOPLE),
        "commentauthor reviewerdisplayname displayname nickname " + " ".join(f"{noun}name {noun}" for noun in _PEOPLE),
    ],
    # `moderation` finds these, since several columns may count at once.
    "status": [],
}
# Reviews can be read without these, so the first of two candidates is taken, and printed.
_FIRST_WILL_DO = ("title", "email")


class MissingColumnError(InputError):
    """The table lacks a column that reviews need, so it may be some other table."""


def parse_columns(columns: str | Mapping[str, str] | None) -> dict[str, str]:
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
        columns = dict(pairs)
    chosen = {role.strip().lower(): column_key(name) for role, name in (columns or {}).items()}
    for role in chosen.keys() - _USUAL.keys():
        raise InputError(f"--columns has no role {role!r}.{did_you_mean(role, _USUAL)} Roles: {', '.join(_USUAL)}.")
    return chosen


def usual_names(role: str) -> list[str]:
    """The bare names of a role's column, the surest first."""
    return " ".join(_USUAL[role]).split()


def likely_names(chosen: Mapping[str, str]) -> set[str]:
    """The names by which a header can be recognised."""
    usual = {name for role in REQUIRED if role not in chosen for rank in _USUAL[role] for name in rank.split()}
    return usual | set(filter(None, chosen.values()))


def assign_roles(table: str, names: Collection[str], chosen: Mapping[str, str], timed: bool) -> dict[str, str]:
    """Maps roles to columns. An optional role, or the text, is switched off by choosing the empty name."""
    listing = ", ".join(repr(name[:40]) for name in list(names)[:30])
    roles = {}
    for role, name in chosen.items():
        if name:
            matches = [name] if name in names else [other for other in names if bare(other) == bare(name)]
            if not matches:
                raise MissingColumnError(
                    f"{table} has no column {name!r}, which --columns names for the {role}."
                    f"{did_you_mean(name, names)} Its columns are {listing}."
                )
            roles[role] = matches[0]
    free = [name for name in names if name not in roles.values()]
    options = {}
    for role in _USUAL:
        if role not in chosen:
            ranks = ([name for name in free if bare(name) in rank.split()] for rank in _USUAL[role])
            if best := next(filter(None, ranks), None):
                options[role] = best[:1] if role in _FIRST_WILL_DO or (role == "time" and not timed) else best
                free = [name for name in free if name not in options[role]]
    required = [role for role in REQUIRED if role != "text" or chosen.get(role) != ""]
    if missing := [role for role in required if role not in roles and role not in options]:
        raise MissingColumnError(
            f"{table} has no column with a usual name for the {' or '.join(missing)}. Its columns are {listing}. "
            f"Name yours with --columns {','.join(f'{role}=NAME' for role in missing)}."
        )
    for role, best in options.items():
        if len(best) > 1:
            raise RefusedError(
                f"{table}: the {role} could be {' or '.join(map(repr, best))}. "
                f"Choose one, as in --columns {shlex.quote(f'{role}={best[0]}')}."
            )
        roles[role] = best[0]
    if timed and "time" not in roles:
        raise RefusedError(f"--split time needs dates, and {table} has only {listing}. Use --columns time=NAME.")
    return roles
