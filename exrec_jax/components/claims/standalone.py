"""Whether a reviewer's sentence can stand alone before a stranger."""

import re

import regex

from exrec_jax.components.claims.phrases import anywhere, opening
from exrec_jax.text.lexicon import profanity

# In any language: links, addresses, handles, numbers to call, prices, scores, markup, masked words, faces, questions.
_UNFIT = regex.compile(
    r"""://|www\.|\w[.!]\p{L}{2}|[@#*_=~|\\<>\[\]{}^“”«»:;?？…\p{Cc}\p{Cf}\p{Co}\p{Sc}\ufffd]|(?![™®°])\p{So}
    |(?<!\d)"|[‘`]|\.\d\.|\.\s*\.|[!！]{2}|(\p{L})\1\1\1|\d[\d\s().-]{5,}\d|\d\s*/\s*(?:5|10|100)\b|\s[,.!]\S""",
    regex.VERBOSE,
)
_ABUSE = re.compile(
    r"fu+c?k|sh[i1]t|\bcrap"
    r"|\bsu[cx][kx]|\bpiss|damn|idiot|moron|\bdumb|retard|\bnoob|\bscam|garbage|\btrash\b|badass|kickass"
    r"|\bfri[cg]+k?in|\bfreak(?:in|en)|\beffing|autis|cancer|racist|\bnazi|\bjerks?\b|\bbutt\b|\bballs\b|\blol\b|\bhaha"
)
_DANGLING_START = opening(
    """also, and, but, so(?! far), plus, however, that, those, then, though, because, cause, which, who, where, when it,
    otherwise, besides, still, yet, anyways?, again, instead, or, nor, other than, on the other, on top of, in addition,
    additionally, further(?:more)?, moreover, as a result, therefore, thus, hence, first(?:ly)?, second(?:ly)?,
    third(?:ly)?, finally, lastly, last, next, both, either, neither, he, she, his, her, even, not to mention,
    for example, for instance, in fact, such, same, another, one is, one of them, except, aside from, apart from,
    despite th\\w+, regardless, nevertheless, nonetheless, having said, with that, now, well(?= ,), oh, ok(?:ay)?, yes,
    yeah, no(?= ,), sure, granted, admittedly, of course, luckily, fortunately, thankfully, especially, mostly, mainly,
    maybe, perhaps, like, as(?! far| a), at least, at first, here, until, unless, edit, update, note, pros?, cons?, ps,
    all of th\\w+,
    this (?:makes|means|leads|results|causes|way|allows|helps|can|may|might|would|could|happens),
    this is (?:not|n't|why|where|because|due|more of),
    this (?:is|was) an? (?:\\w+ )?(?:mistake|problem|issue|shame|pain|flaw|plus|bonus), this (?:helped|made|led),
    some(?! of the), others, most(?! of the), many(?! of the), each,
    worse, add, combine, throw in, in theory, with (?:all )?th(?:ese|is), better yet, best of all, trouble is, none,
    the (?:rest|others?|first|second|last|same|result)"""
)
_DANGLING = anywhere(
    """also, as well(?! as), (?:too|either|though|tho|however|anyway|instead|then|again)(?= [,.!]|$), however,
    the latter, the former, all th(?:ese|is), in turn, (?:this|that|the same|these) (?:problem|issue)s?,
    without (?:them|it), is this,
    above, below, mentioned, aforementioned, i said, other than that, besides that, that (?:one|type|kind|sort),
    this way, that way, that thing, the other, those, etc, he, she, him, his, her, hers, of that,
    (?:with|for|about|from|by) that(?= [,.!]|$)"""
)
_NOT_THE_ITEM = anywhere(
    """ship(?:ping|ped|ment), deliver(?:y|ed), arriv\\w+, sellers?, vendors?, amazon, ebay, packag(?:ing|ed), parcel,
    courier, refund\\w*, return(?:ed|ing), customer (?:service|support), received?, on sale, a sale, sales?,
    discount\\w*, coupon, bundle, in stock, review(?:s|ers?|ed|ing)?, stars?, rating, thumbs, thanks?, bucks, dollars,
    cents, euros?, youtube, videos?(?! games?| quality)"""
)
_PERSONAL = anywhere(
    """wife, husband, sons?, daughters?,
    (?:my|our) (?:\\w+ )?(?:kids?|child|children|friends?|buddy|brother|sister|dad|mom),
    (?:my|our) (?:\\w+ )?(?:father|mother|family|boss|teacher|doctor|students?|name|partner|nephew|niece),
    grand(?:son|daughter|ma|pa)s?, (?:boy|girl)friend, i (?:am|'m) (?:an?|\\d+), years? old, i live, diagnosed, surgery,
    pregnan\\w+, disab\\w+, arthritis, birthday, christmas, gift, call me, contact me, email"""
)
_ORDER = opening(
    """get, buy, do(?! n't? ), do (?:not|n't) (?:buy|get|waste|let|be|bother|expect), go, avoid,
    just (?:get|buy|be|make|do), please, ignore, pick, grab, save, stay, trust, believe, make sure, be, keep, let,
    imagine, think, see, check, take, give, remember, wait, spend, look"""
)
# The opinion may be about another product, another time, or nothing that is so.
ELSEWHERE = anywhere(
    """(?:my|our) (?:old|other|previous|last|first)\\w*, previous\\w*, others, other (?!than)\\w+, unlike, used to,
    instead of, (?<!be )replace[ds]?, replacement, the original, the ones?(?! i (?:got|have|bought)),
    predecessors?, sequel, prequel, switched,
    was (?:worried|afraid|skeptical|concerned|hoping|looking|expecting), thought (?:it|they|this) (?:would|might),
    people (?:say|complain)\\w*, some (?:people|say), supposed(?:ly)?, heard, claims?, hop(?:e|ed|ing|efully), needed,
    wanted, looking for, tired of, would have, (?:could|should) have, might, at first, originally, initially, i 'd like,
    (?:in the|by) mail, most (?:of the )?(?:\\w+ )?(?:out there|on the market), that came (?:on|with)"""
)
# After one of these, "it" or "the tuner" may be the other product.
RIVAL = anywhere(
    """(?:went|go|going|stick|stuck) with, (?:switched|upgraded|moved|went back|going back) to, opted for,
    ended up (?:with|\\w+ing), instead(?! of), (?:my|our) (?:old|other|previous)\\w*,
    replaced (?:it|this|them|these) with"""
)
_STORY = anywhere("i, we, my, our, me, you, your, if, when, would, could, should, might, than")
_FEWEST_WORDS, _MOST_WORDS = 3, 34


def is_fit(sentence: str, tokens: list[str]) -> bool:
    """The checks that hold in any language."""
    return (
        _FEWEST_WORDS <= length_in_words(tokens) <= _MOST_WORDS
        and not _UNFIT.search(sentence)
        and sentence.count("(") == sentence.count(")")
        and not sentence.startswith("(")
        and not sentence.isupper()
    )


def stands_alone(tokens: list[str]) -> bool:
    """Whether an English sentence is decent, is about the item, and needs no other sentence."""
    said = " ".join(tokens)
    if not profanity().isdisjoint(tokens) or _DANGLING_START.match(said) or _ORDER.match(said):
        return False
    return not any(pattern.search(said) for pattern in (_ABUSE, _DANGLING, _NOT_THE_ITEM, _PERSONAL, ELSEWHERE))


def describes(tokens: list[str], tags: str) -> bool:
    """Whether the sentence opens with the item or a part of it, and tells no story."""
    return re.match(r"[DNJMA]|R+[JMA]|[PV]", tags) is not None and not _STORY.search(" ".join(tokens))


def length_in_words(tokens: list[str]) -> int:
    """Where a script has no spaces, a word is taken to be two characters."""
    return sum(
        len(token) // 2 if token[0] >= "\u0e00" and token[0].isalpha() else token[0].isalnum() for token in tokens
    )
