"""Has an instruction model put a claim's sentences into one, and keeps it only if it is fit to show and follows."""

import contextlib
import json
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tqdm import tqdm

from exrec_jax.components.claims.checking import Entail, check
from exrec_jax.components.claims.prompts import Chat, Material, chat_for, excerpts, usable_sentences
from exrec_jax.components.claims.vetting import fit_parts
from exrec_jax.system.caching import ContentCache

_CHUNK = 32
Complete = Callable[[Sequence[Chat]], Sequence[str | None]]
"""Maps chats to the assistant's replies, with None for one that did not end."""


class Written(NamedTuple):
    """`backing` holds the places of the claim's sentences that back `text`, as `check` orders them."""

    text: str
    backing: tuple[int, ...]


def write_claims(
    claims: Sequence[Material], complete: Complete, entail: Entail, fingerprint: str
) -> list[Written | None]:
    """Returns a sentence that begins "Reviewers say" for each claim, or None where its draft must not be shown.

    `fingerprint` names the model behind `complete` in the cache of drafts.
    """
    materials = [Material(claim.aspect, claim.stance, usable_sentences(claim.sentences)) for claim in claims]
    drafts = draft_claims(materials, complete, fingerprint)
    candidates = [(row, text) for row, draft in enumerate(drafts) for text in fit_parts(draft, materials[row])]
    backings = check([text for _, text in candidates], [materials[row].sentences for row, _ in candidates], entail)
    written: list[Written | None] = [None] * len(claims)
    for (row, text), backing in zip(candidates, backings, strict=True):
        if backing and not written[row]:
            places = (claims[row].sentences.index(materials[row].sentences[at]) for at in backing)
            written[row] = Written(text, tuple(places))
    return written


def draft_claims(claims: Sequence[Material], complete: Complete, fingerprint: str) -> list[str]:
    """Stores each chunk of drafts as it is written. One that did not end, or had nothing to tell, is empty."""
    distinct = dict.fromkeys(claim for claim in claims if excerpts(claim))
    with contextlib.closing(ContentCache("drafts", fingerprint)) as cache:
        stored = ((claim, cache.get(json.dumps(chat_for(claim)))) for claim in distinct)
        drafts = {claim: found.decode() for claim, found in stored if found is not None}
        # Questions of a like length share a batch with little padding.
        missing = sorted(
            (claim for claim in distinct if claim not in drafts), key=lambda claim: sum(map(len, excerpts(claim)))
        )
        with tqdm(
            desc="writing", total=len(distinct), initial=len(drafts), unit=" claims", leave=False, disable=None
        ) as bar:
            for start in range(0, len(missing), _CHUNK):
                chunk = missing[start : start + _CHUNK]
                chats = [chat_for(claim) for claim in chunk]
                written = [(reply or "").strip() for reply in complete(chats)]
                cache.put(map(json.dumps, chats), map(str.encode, written))
                drafts.update(zip(chunk, written, strict=True))
                bar.update(len(chunk))
    return [drafts.get(claim, "") for claim in claims]
