import functools
import itertools
import statistics

import pytest
import sacrebleu
from hypothesis import given
from hypothesis import strategies as st
from rouge_score import rouge_scorer

import exrec_jax
from exrec_jax import InputError
from exrec_jax.evaluation.metrics.scorer import score

REFERENCES = [
    "the room was clean and the staff were friendly",
    "great location near the station",
    "the pool is too small",
]
OUTPUTS = ["the room was clean and the room was quiet", "the location is great", "the staff were friendly"]
SENTENCE = st.lists(st.sampled_from(["a", "b", "c", "A", "c.", "it's"]), max_size=9).map(" ".join)
PAIRS = st.lists(st.tuples(SENTENCE, SENTENCE), min_size=1, max_size=8)


def assert_scores(scores, **expected):
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=5e-5)


def test_a_repeated_sentence_scores_as_peters_scorer_has_it():
    pair = ["the room was clean"], ["the room was clean and the room was clean"]
    scores = exrec_jax.score(*pair)
    assert_scores(scores, bleu1=44.4444, bleu4=29.8475, rouge1_f=88.8889, rouge2_f=75, rougel_f=48.9281, repetition=1)
    assert_scores(exrec_jax.score(*pair, protocol="standard"), rouge1_f=61.5385)


def test_three_rows_score_as_peters_scorer_has_them():
    scores = score(REFERENCES, OUTPUTS)
    assert_scores(scores, bleu1=52.2947, bleu4=36.5746, rouge1_p=61.1111, rouge1_r=47.5, rouge1_f=53.4392)
    assert_scores(scores, rougel_f=36.6843, repetition=1 / 3)


@given(PAIRS)
def test_bleu_equals_sacrebleu_under_both_protocols(pairs):
    references, outputs = map(list, zip(*pairs, strict=True))
    for protocol, options in (("peter", {"tokenize": "none", "smooth_method": "none"}), ("standard", {})):
        scores = score(references, outputs, protocol=protocol)
        for order in (1, 4):
            expected = sacrebleu.BLEU(max_ngram_order=order, **options).corpus_score(outputs, [references]).score
            assert scores[f"bleu{order}"] == pytest.approx(expected, abs=1e-8)


@given(PAIRS)
def test_standard_rouge_equals_rouge_score_on_english(pairs):
    scores = score(*zip(*pairs, strict=True), protocol="standard")
    rows = [rouge_scorer.RougeScorer(["rouge1", "rouge2", "rougeL"]).score(*pair) for pair in pairs]
    for kind, (at, part) in itertools.product(rows[0], enumerate("prf")):
        assert scores[f"{kind.lower()}_{part}"] == pytest.approx(100 * statistics.mean(row[kind][at] for row in rows))


@given(SENTENCE, SENTENCE)
def test_rouge_l_rests_on_the_longest_common_subsequence(reference, output):
    @functools.cache
    def longest(first, second):
        if not (first and second):
            return 0
        if first[0] == second[0]:
            return 1 + longest(first[1:], second[1:])
        return max(longest(first[1:], second), longest(first, second[1:]))

    length = longest(tuple(reference.split()), tuple(output.split()))
    assert score([reference], [output])["rougel_r"] == pytest.approx(100 * length / max(len(reference.split()), 1))


@given(PAIRS.filter(lambda pairs: len(pairs) > 1), st.sampled_from(["peter", "standard"]))
def test_lift_of_a_few_rows_compares_with_every_other_reference(pairs, protocol):
    references, outputs = zip(*pairs, strict=True)
    crossed = [(references[other], outputs[own]) for own, other in itertools.permutations(range(len(pairs)), 2)]
    scores, others = (score(*zip(*rows, strict=True), protocol=protocol) for rows in (pairs, crossed))
    assert scores["lift"] == pytest.approx(scores["rouge1_f"] - others["rouge1_f"], abs=1e-8)


def test_lift_is_zero_for_a_constant_and_is_not_hidden_by_sorted_rows():
    references = [f"item{row // 200}" for row in range(2000)]
    assert str(score(references, ["item0 is fine"] * 2000)["lift"]) == "0.0"
    # One in ten of the other rows is about the same item; among unshuffled neighbours three in four would be.
    assert score(references, references)["lift"] == pytest.approx(90, abs=0.5)
    assert score(references, references) == score(references, references)


@pytest.mark.parametrize("protocol", ["peter", "standard"])
@pytest.mark.parametrize("text", ["номер был чистый", "房间很干净", "कमरा साफ़ था"])
def test_identical_text_in_any_script_gets_full_rouge(protocol, text):
    assert score([text], [text], protocol=protocol)["rouge1_f"] == 100
    assert score([text], ["другое"], protocol=protocol)["rouge1_f"] == 0


@pytest.mark.parametrize("protocol", ["peter", "standard"])
def test_empty_outputs_score_zero(protocol):
    assert_scores(score(REFERENCES, [""] * 3, protocol=protocol), bleu1=0, bleu4=0, rouge1_f=0, rougel_f=0, lift=0)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((REFERENCES, OUTPUTS[:2]), {}, "3 references but 2 explanations"),
        (([], []), {}, "nothing to score"),
        (("a cat", "a dog"), {}, "must be a list"),
        (([["a", "cat"]], ["a cat"]), {}, r"references\[0\]"),
        ((["a"], ["a"]), {"protocol": "standart"}, "Did you mean 'standard'"),
        ((["a"], ["a"]), {"ratings": [4], "predicted_ratings": [float("nan")]}, "finite number"),
    ],
)
def test_bad_arguments_are_named(arguments, options, message):
    with pytest.raises(InputError, match=message):
        score(*arguments, **options)
