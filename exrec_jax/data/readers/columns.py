"""Which column holds the user, the item, the rating and so on."""

import shlex
from collections.abc import Collection, Mapping, Sequence

from exrec_jax.data.readers.column_names import USUAL, candidates, usual_names
from exrec_jax.data.readers.errors import MissingColumn, NeedsPrepareOption
from exrec_jax.data.readers.rows import bare, column_key, is_numbered
from exrec_jax.system.errors import InputError, did_you_mean

REQUIRED = ("user", "item", "rating", "text")
# Reviews can be read without these, so the first of two candidates is taken, and printed.
_FIRST_WILL_DO = ("title", "email")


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
        columns = dict(pairs)
    chosen = {role.strip().lower(): column_key(str(name)) for role, name in (columns or {}).items()}
    for role in chosen.keys() - roles:
        raise InputError(f"--columns has no role {role!r}.{did_you_mean(role, roles)} Roles: {', '.join(roles)}.")
    return chosen


def likely_names(chosen: Mapping[str, str], roles: Collection[str] = REQUIRED) -> set[str]:
    """The names by which a header can be recognised. Numbers among them ask for numbered columns."""
    given = set(filter(None, chosen.values()))
    if given and all(map(str.isdigit, given)):
        return given.union(*map(usual_names, roles))
    usual = {name for role in roles if role not in chosen for name in usual_names(role)}
    return usual | {name for name in given if not name.isdigit()}


def find_chosen(table: str, names: Collection[str], chosen: Mapping[str, str]) -> dict[str, str]:
    """Maps roles to the columns that --columns names: in full, in another spelling, or by the end of a path."""
    roles = {}
    for role, name in chosen.items():
        if name:
            matches = [name] if name in names else [other for other in names if bare(other) == bare(name)]
            ends = [other for other in names if other.endswith(f".{name}")]
            if not matches and len(ends) != 1:
                raise MissingColumn(
                    f"{table} has no column {name!r}, which --columns names for the {role}."
                    f"{did_you_mean(name, names)} {_listing(names)}"
                )
            roles[role] = (matches or ends)[0]
    return roles


def assign_roles(table: str, filled: Mapping[str, int], chosen: Mapping[str, str], timed: bool) -> dict[str, str]:
    """Maps roles to columns, given how many of its first rows fill each.

    An optional role, or the text, is switched off by choosing the empty name.
    """
    roles = find_chosen(table, filled, chosen)
    free = [name for name in filled if name not in roles.values()]
    options = {}
    for role in USUAL:
        if role not in chosen and (best := _best(role, candidates(role, free), filled)):
            options[role] = best[:1] if role in _FIRST_WILL_DO or (role == "time" and not timed) else best
            free = [name for name in free if name not in options[role]]
    required = [role for role in REQUIRED if role != "text" or chosen.get(role) != ""]
    if missing := [role for role in required if role not in roles and role not in options]:
        raise no_column(table, filled, missing)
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


def no_column(table: str, names: Collection[str], missing: Sequence[str]) -> MissingColumn:
    if is_numbered(names):
        example = ",".join(f"{role}={number}" for number, role in enumerate(missing, 1))
        return MissingColumn(
            f"{table} seems to have no header. {_listing(names)} Add a header, or give the numbers of the "
            f"{', '.join(missing)} columns, as in --columns {example}."
        )
    return MissingColumn(
        f"{table} has no column with a usual name for the {' or '.join(missing)}. {_listing(names)} "
        f"Name yours with --columns {','.join(f'{role}=NAME' for role in missing)}."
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
