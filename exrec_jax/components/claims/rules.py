"""Patterns that say whether a sentence can stand alone, whether it concedes a fault, and how well it reads."""

import re

import regex

from exrec_jax.text.lexicon import profanity


def anywhere(phrases: str) -> re.Pattern[str]:
    """`phrases` are patterns, with a comma and a space between them."""
    return re.compile(rf"(?<![\w'-]){_any_of(phrases)}(?![\w'-])")


def opening(phrases: str) -> re.Pattern[str]:
    return re.compile(rf"^{_any_of(phrases)}(?![\w'-])")


def _any_of(phrases: str) -> str:
    return "(?:" + re.sub(r"\s*\n\s*", "", re.sub(r",\s+", "|", phrases)) + ")"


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


_WORDING = (
    (anywhere("i, we, me, us"), 0.35),
    (
        opening("(?:i|we)(?! (?:\\w+ly |just |do n't |do not |did n't )?(?:love|like|enjoy|wish|f[io]u?nd|hate)d?\\b)"),
        0.6,
    ),
    (
        opening(
            """when, after, since, if, once, while, with, without, back, got, had, thought, went, you, why, what, how,
            \\w{3,}ed, for (?:such|me|years), just, only, not, there, to"""
        ),
        0.6,
    ),
    (anywhere("my, our, mine"), 0.3),
    (anywhere("bought, purchased?, ordered, got, gotten, buy, buying, picked, decided"), 0.6),
    (anywhere("if, would, 'd, could, should, may, probably, guess, suppose, seems?, appears?"), 0.35),
    (anywhere("than, compared, as \\w+ as"), 0.3),
    # A comparison with something that the sentence does not name.
    (re.compile(r"^(?!.*\bthan\b).*(?:^more|\b(?:much|far|even|lot|way) (?:more|less|\w+er)|\bbetter|\bworse)\b"), 0.6),
    (anywhere("but, although, though, while, except, despite, yet, not sure"), 0.8),
    # Misspellings that the lexicon knows as words.
    (
        anywhere(
            """dont, doesnt, didnt, cant, wont, isnt, im, ive, alot, thats, u, ur, everytime, get 's, luv, thru, tho,
            cuz, moar, cause (?:it|is|i|they|you|the), its (?:an?|the|not|very|so|well|really|just|got),
            your (?:not|going|just|an?|good to|looking|into|gonna), (?:more|less|better|rather) then,
            (?:for|of|in|on|with|does|do|to|at|by|has|holds|keeps) it 's, a [aeio]\\w+, an [b-dgj-kptvwyz]\\w{2,},
            (?:is|are|way|bit|little) to (?:big|small|long|short|hard|easy|much|many), (\\w+) \\1"""
        ),
        1.2,
    ),
    (anywhere("kinda, gonna, gotta, imo, imho, btw, tbh, meh, stuff, heck, darn, guys?, baby, puppy, sucker"), 0.6),
    (opening("it, they, its, their"), 0.1),
    (re.compile(r"[(/&+]| - |--"), 0.4),
)
# Over the letters of `language.tagging`.
_GRAMMAR = (
    (re.compile(r"^(?![SI])[^,]*[BHVL][^,]*,(?:P|D[JMA]*[NO]+)R*[BHVL]"), 0.6),  # "it is light, it folds flat"
    (re.compile(r"[BVNO]R*[JM]R?(?:P|D[JMA]*N+)R*B"), 0.6),  # "it is light the lid is tight"
)
# "Its sturdy" is "it's sturdy", and "fill them up" an instruction.
_ITS, _IMPERATIVE = re.compile(r"[DP](?![JMAE]*[NO]+R*[BHV])"), re.compile(r"V[PD]")
_TYPING = (
    (regex.compile(r"^\P{Lu}"), 1.3),
    (re.compile(r"[^.!。！]$"), 0.7),
    (re.compile(r"\bi\b|,[^\s\d]| [,.!]|  "), 0.8),
    (re.compile(r"\b[A-Z]{4,}\b|\b[A-Z]{2}'s"), 0.7),
    (re.compile(r"(?:\b[A-Z][a-z]+\b.*){5}"), 0.7),
    (re.compile(r"(?:,.*){4}"), 0.4),
)
_STRAY_CAPITAL = re.compile(r"[a-z,] (?:It|They|This|These|And|But|Very|Great|Good|Nice|Easy|Works|Is|Not)\b")
_EASY_WORDS = (7, 19)


def penalty(sentence: str, tokens: list[str], tags: str | None = None) -> float:
    """Returns 0 for a clean sentence of an easy length, and about 1 for each fault that a reader would mind.

    A sentence with `tags` is English.
    """
    length = length_in_words(tokens)
    typing = sum(cost for pattern, cost in _TYPING if pattern.search(sentence))
    size = 0.2 * max(_EASY_WORDS[0] - length, 0) + 0.1 * max(length - _EASY_WORDS[1], 0)
    return typing + size + (_in_english(sentence, tokens, tags) if tags else 0)


def _in_english(sentence: str, tokens: list[str], tags: str) -> float:
    said = " ".join(tokens)
    return (
        sum(cost for pattern, cost in _WORDING if pattern.search(said))
        + sum(cost for pattern, cost in _GRAMMAR if pattern.search(tags))
        + 1.2 * bool(tokens[0] == "its" and _ITS.match(tags))
        + 0.6 * bool(_IMPERATIVE.match(tags) and not tokens[0].endswith("s"))
        + 0.8 * bool(_STRAY_CAPITAL.search(sentence))
    )
