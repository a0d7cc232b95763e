import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from exrec_jax.components.claims.writer import Material, Written, beginnings, write_claims

STRAP = Material("strap", 1, ("The strap is soft and comfortable.", "I found the strap very durable."))
SOFT = "Reviewers say the strap is soft."


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EXREC_CACHE", str(tmp_path))


def credulous(premises, hypotheses):
    return np.ones(len(premises))


def by_last_word(premises, hypotheses):
    return np.array([float(h.split()[-1].strip(".") in p) for p, h in zip(premises, hypotheses, strict=True)])


def approving(sentences):
    return [[("strap", 1)] for _ in sentences]


class Writer:
    """Always gives one reply, and keeps the questions."""

    def __init__(self, reply, dies_after=None, fingerprint="model"):
        self.reply, self.dies_after, self.fingerprint, self.questions = reply, dies_after, fingerprint, []

    def __call__(self, chats):
        if self.dies_after and len(self.questions) >= self.dies_after:
            raise KeyboardInterrupt
        self.questions += [chat[-1]["content"] for chat in chats]
        return [self.reply] * len(chats)


def test_a_written_sentence_names_its_backing():
    reply = "Reviewers say the strap is durable and soft."
    assert write_claims([STRAP], Writer(f" {reply}\n"), by_last_word, approving) == [Written(reply, (1, 0))]


@pytest.mark.parametrize("reply", [None, "", "Reviewers say the strap is waterproof."])
def test_an_unfinished_or_invented_draft_is_not_shown(reply):
    assert write_claims([STRAP], Writer(reply), credulous, approving) == [None]


def test_a_draft_that_does_not_follow_is_not_shown():
    assert write_claims([STRAP], Writer(SOFT), lambda premises, _: np.zeros(len(premises)), approving) == [None]


@pytest.mark.parametrize("opinions", [[], [("strap", -1)], [("buckle", 1)], [("strap", 1), ("buckle", -1)]])
def test_a_draft_is_not_shown_unless_the_reader_finds_the_claim_in_it(opinions):
    assert write_claims([STRAP], Writer(SOFT), credulous, lambda sentences: [opinions] * len(sentences)) == [None]


def test_only_the_backed_beginning_of_a_draft_is_shown():
    writer = Writer("Reviewers say the strap is soft and elegant.")
    assert write_claims([STRAP], writer, by_last_word, approving) == [Written(SOFT, (0,))]


@pytest.mark.parametrize("draft", ["The strap is soft.", SOFT[:-1], f"{SOFT} Buy it."])
def test_a_draft_is_one_whole_sentence_of_what_reviewers_say(draft):
    assert beginnings(draft) == []


def test_a_killed_job_writes_only_what_is_missing_and_another_model_writes_all():
    claims = [Material("strap", 1, (f"The strap is soft after {weeks} weeks.",)) for weeks in range(2, 42)]
    killed, resumed, other = Writer(None, dies_after=32), Writer(SOFT), Writer(SOFT, fingerprint="other")
    with pytest.raises(KeyboardInterrupt):
        write_claims(claims, killed, credulous, approving)
    assert sum(map(bool, write_claims(claims * 2, resumed, credulous, approving))) == 16
    assert len(resumed.questions) == 8
    assert all(write_claims(claims, other, credulous, approving))


_WORDS = st.sampled_from(["the", "strap", "is", "soft", "and", "but", ",", ".", "-", "not", "3", "好", "(", "\n"])


@given(st.lists(_WORDS, max_size=6).map(" ".join), st.lists(_WORDS, max_size=12).map(" ".join))
def test_whatever_is_written_only_the_reviewers_words_are_shown(said, sentence):
    claim, reply = Material("strap", 1, (sentence, "The strap is durable.")), f"Reviewers say the strap is {said}."
    (written,) = write_claims([claim], Writer(reply, fingerprint=said.encode().hex()), credulous, approving)
    assert not written or "soft" not in written.text or "soft" in sentence
