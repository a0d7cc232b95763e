"""The whole of `recommend`: a run and some users in, a row for each recommended item out."""

import dataclasses
import logging
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from tqdm import tqdm

from exrec_jax.components.ranking.ranker import Ranker
from exrec_jax.data.batching.requests import VISITOR, ListRequest, identifier, make_list_request
from exrec_jax.data.readers.request_files import read_users
from exrec_jax.recommender.explainer import Explainer, load
from exrec_jax.reporting.lists import check_destination, json_line, write_lists

_MOST_NAMED = 5
_log = logging.getLogger(__name__)


def write_recommendations(
    run: str, out: str | None, user: str | None, file: str | None, columns: str | None, **filters: Any
) -> None:
    """For `user`, or the users in `file`, or else everyone. Without `out`, the rows are printed.

    `filters` are the other arguments of `Explainer.recommend`.
    """
    asked = make_list_request(VISITOR, **filters)
    if out is not None:
        check_destination(out)
    explainer = load(run)
    users = explainer.recommender[Ranker].users
    if user is not None or file is not None:
        known = frozenset(users)
        users = [user] if user is not None else read_users(str(file), known, columns)
        _warn_of_unknown([name for name in users if name not in known and name.strip() not in known], len(users))
    among_rows = out is None and sys.stdout.isatty()
    with tqdm(users, "Recommending", unit=" users", delay=1, mininterval=1, leave=False, disable=among_rows) as bar:
        if out is None:
            for row in _rows(explainer, bar, asked):
                print(json_line(row))
            return
        write_lists(_rows(explainer, bar, asked), out)
    _log.info("%s holds lists for %s user%s.", out, f"{len(users):,}", "s" * (len(users) != 1))


def _rows(explainer: Explainer, users: Iterable[str], asked: ListRequest) -> Iterator[dict[str, Any]]:
    noted: set[str] = set()
    for user in users:
        candidates, notes = explainer.rank(dataclasses.replace(asked, user=identifier(user, "user")))
        # An empty list has no row to carry its notes.
        for note in [note for note in notes if note not in noted and not candidates]:
            noted.add(note)
            _log.warning("Warning: %s", note)
        for rank, item in enumerate(explainer.explain_candidates(candidates), 1):
            # `dataclasses.asdict` copies every value, which takes a fifth as long as choosing the reason.
            nested = {"because": list(map(vars, item.because)), "sources": list(map(vars, item.sources))}
            yield {"user": user, "rank": rank, **vars(item), **nested}


def _warn_of_unknown(unknown: list[str], asked: int) -> None:
    if unknown:
        named = ", ".join(map(repr, unknown[:_MOST_NAMED])) + ", ..." * (len(unknown) > _MOST_NAMED)
        _log.warning("Warning: users without a history get popular items: %s (%d of %d).", named, len(unknown), asked)
