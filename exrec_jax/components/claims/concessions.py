"""How a contented reviewer brings up a fault. Most complaints about a well-liked item come in this way."""

import re

from exrec_jax.components.claims.phrases import anywhere, opening

_FAULT = "(?:complaint|gripe|down ?side|draw ?back|downfall|con|criticism|quibble|dislike|minus|negative|problem|issue)"
_CHIEF = "(?:only|one|single|main|biggest|minor|slight|small)"
_FOUND = "(?: (?:that )?i (?:'ve |can |could )?(?:have|had|see|found|find|noticed))?"
_ABOUT = _FOUND + r"(?: (?:with|about|of|to) th\w+(?: \w+)?| \w+ it)?"
_IS = "(?: so far)?(?: ,)? (?:is|was|would be)(?: that)?"
_MENTION = anywhere(
    rf"{_CHIEF} (?:\w+ )?{_FAULT}s?, (?:the|a) (?:downside|drawback), wish (?:it|they|the|there),"
    " (?:a (?:bit|little|tad)|way|far) too, unfortunately"
)
_FRAME = opening(
    rf"""(?:(?:about )?the |my )?{_CHIEF} (?:\w+ )?{_FAULT}{_ABOUT}{_IS}, (?:the |my )?(?:downside|drawback){_IS},
    (?:the )?only thing (?:that )?i (?:do|did) (?:n't|not) like{_ABOUT}{_IS},
    (?:i )?(?:(?:just|only|do|really) )*wish(?: that)?(?= (?:it|they|this|these|the|there) ),
    it would (?:be|have been) nice if(?= (?:it|they|this|these|the|there) )"""
)
# "My only complaint is that I didn't buy it sooner" is praise, and what follows "is that I" is seldom the item's fault.
_NO_FAULT = re.compile(
    r"^(?:i (?!wish|ca n't|can not)|we |my |your |now |with |when |if )"
    r"|\b(?:sooner|earlier|ago|addict\w+|friends?|too (?:good|nice|fun|much fun)|when i|every\w*|all)\b"
)


def concedes(said: str) -> bool:
    """`said` is a sentence's lower-case tokens, joined by spaces."""
    return _MENTION.search(said) is not None


def announced_fault(said: str) -> int:
    """How many tokens announce a fault that the rest names, as `my only complaint is that` does; else 0."""
    frame = _FRAME.match(said)
    rest = said[frame.end() :].strip() if frame else ""
    return len(frame[0].split()) if frame and rest.count(" ") > 2 and not _NO_FAULT.search(rest) else 0
