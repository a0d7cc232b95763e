"""The ways in which a small generator's English goes wrong, as patterns over the letters of `tag`."""

import re

from exrec_jax.grounding.claims import Claims
from exrec_jax.language.tagging import tag

_MAY_REPEAT = frozenset(("the", "a", "an", "is", "are", "of", "it"))
# "It is a great tool and the price", "this is a very good", and a second clause without a first.
_DANGLING = re.compile(r"[&!,]D[RJAM]*[NO]+$|D[RJAM]*G?$|[&!,IBTWS]$|^[^BVHL]*[&!]D[NO]+B")
_CALLS_IT = re.compile(r"B[RX]*D[RJAM,&]*[NO]*[NO]")


def says_a_word_twice(words: list[str]) -> bool:
    telling = [word.removesuffix("s") for word in words if word not in _MAY_REPEAT]
    return len(set(telling)) < len(telling)


def is_clumsy(words: list[str], found: Claims) -> bool:
    tags = tag(words)
    if says_a_word_twice(words) or _DANGLING.search(tags):
        return True
    for match in _CALLS_IT.finditer(tags):
        # "The strap is a great price": only the item can be called something, and only a kind of thing.
        subject, called = words[: match.start() + 1], words[match.end() - 1]
        twice_named = called in found.names and not set(found.names).isdisjoint(subject)
        if " ".join(subject) not in found.subjects or called not in found.kinds or twice_named:
            return True
    return False
