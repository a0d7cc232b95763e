import numpy as np
import pyarrow as pa
import pytest

from exrec_jax.batching.history import UNKNOWN, History
from exrec_jax.batching.tokenizers import WordTokenizer
from exrec_jax.corpus.format import SCHEMA
from exrec_jax.corpus.sample import make_sample
from exrec_jax.grounding.choice import Judge
from exrec_jax.grounding.expectation import Expectation
from exrec_jax.grounding.phrasing import Phrasing
from exrec_jax.grounding.plans import Planner
from exrec_jax.grounding.steering import Steering
from exrec_jax.models.factors import fit_factors
from exrec_jax.text import Draft


def history_of(rows, scale=None):
    names = ("user", "item", "rating", "text", "feature")
    return History(
        pa.Table.from_pylist([dict(zip(names, row, strict=True), opinion="") for row in rows], SCHEMA), scale
    )


@pytest.mark.parametrize("seed", range(3))
def test_ratings_recover_planted_biases_ranges_and_factors(seed):
    random = np.random.default_rng(seed)
    taste, style = random.normal(0, 0.7, (2, 80, 2))
    quality, generosity, reach = (
        random.normal(0, 0.6, 80),
        random.normal(0, 0.4, (80, 1)),
        random.normal(1, 0.3, (80, 1)),
    )
    truth = 3 + generosity + reach * quality + taste @ style.T
    seen = random.random(truth.shape) < 0.4
    history = history_of((f"u{u}", f"i{i}", truth[u, i] + random.normal(0, 0.2), "x", "") for u, i in np.argwhere(seen))
    users, items = np.nonzero(~seen)
    numbers = [history.users.number(f"u{u}") for u in users], [history.items.number(f"i{i}") for i in items]
    factors = fit_factors(history)
    # Biases alone could get no nearer than the factors' deviation, 0.7.
    assert np.sqrt(np.mean((factors.predict_rating(*numbers) - truth[~seen]) ** 2)) < 0.2
    assert factors.predict_rating([UNKNOWN], [UNKNOWN])[0] == pytest.approx(history.ratings.mean(), abs=0.1)


def test_equal_ratings_give_that_rating():
    factors = fit_factors(history_of((f"u{n % 3}", f"i{n % 4}", 5.0, "x", "") for n in range(12)))
    np.testing.assert_allclose(factors.predict_rating([0, 1, 2], [1, 0, 2]), 5, atol=1e-3)


def test_plans_find_the_planted_tastes():
    corpus, planted = make_sample()
    history = History(corpus.splits["train"])
    planner, item = Planner(history, Expectation(history, 15), 1, 1.0), history.items.number("i0")
    first = {guest: planner.plan(history.users.number(guest), item, 3.0, ()).topics[0] for guest in planted.tastes}
    assert np.mean([topic == planted.tastes[guest][0] for guest, topic in first.items()]) > 0.9


@pytest.fixture(scope="module")
def shop():
    history = history_of(
        [
            ("ann", "amp", 5.0, "the tone is great", "tone"),
            ("bob", "amp", 1.0, "the knobs are terrible", "knobs"),
            ("ann", "drum", 5.0, "the skin is great and the tone is good", "skin"),
            ("bob", "drum", 4.0, "a good tone", "tone"),
        ]
    )
    expectation = Expectation(history, 15)
    return history, expectation, Planner(history, expectation, 4, 1.0)


def choose(shop, texts, rating=5.0, keywords=(), quote=False, fluency=0.0):
    history, expectation, planner = shop
    judge = Judge(expectation, Phrasing(history, 15), planner.features, 15, quote, fluency)
    plan = planner.plan(history.users.number("ann"), history.items.number("amp"), rating, keywords)
    return judge.best(plan, [Draft(text.rstrip("…"), 0.0, not text.endswith("…")) for text in texts])


@pytest.mark.parametrize(
    "faulty",
    [
        "the tone is great and the skin too",
        "it is the great one",
        "the tone is the worst",
        "the tone is the tone and great",
        "the tone is great and…",
        "the tone is great",
        "a good tone",
        "the knobs is great",
    ],
)
def test_a_plain_sentence_beats_a_likelier_one_with_a_fault(shop, faulty):
    assert choose(shop, [faulty, "lovely tone here for sure"]) == "lovely tone here for sure"


def test_quotes_follow_the_rating_and_can_be_switched_off(shop):
    assert choose(shop, ["fine"], quote=True) == "the tone is great"
    assert choose(shop, ["fine"], rating=1.0, quote=True) == "the knobs are terrible"
    assert choose(shop, ["fine"]) == "fine"


def test_a_keyword_outranks_merit(shop):
    assert choose(shop, ["the tone is good", "nice skin"], keywords=("skin",)) == "nice skin"


def test_the_fluency_check_prefers_runs_of_words_that_someone_wrote(shop):
    drafts = ["great the tone is good", "the tone is good"]
    assert choose(shop, drafts) == drafts[0]
    assert choose(shop, drafts, fluency=0.05) == drafts[1]


def test_steering_bars_other_items_features_and_opposing_words(shop):
    history, expectation, planner = shop
    tokenizer = WordTokenizer.fit(history.table["text"].to_pylist(), 100)
    plan = planner.plan(history.users.number("ann"), history.items.number("amp"), 5.0, ())
    bonus = Steering(tokenizer, expectation, planner.features, 1.0).bonus(plan, "tone")
    skin, terrible, knobs, tone = bonus[tokenizer.encode("skin terrible knobs tone")]
    assert skin < terrible < 0 <= knobs < tone


def test_ratings_are_judged_on_their_scale_and_not_on_those_given():
    history = history_of([("ann", "amp", 7.0, "a good tone", "tone"), ("bob", "amp", 10.0, "fine", "")], (1, 10))
    planner = Planner(history, Expectation(history, 15), 1, 1.0)
    assert [planner.plan(1, 1, rating, ()).sign for rating in (2.0, 5.5, 7.0)] == [-1, 0, 1]


def test_in_another_language_a_quote_follows_its_authors_rating():
    said = {1.0: "das personal war super unfreundlich", 5.0: "das essen ist sehr lecker gewesen"}
    history = history_of((f"u{rating}", "inn", rating, text, "") for rating, text in said.items())
    expectation = Expectation(history, 15)
    planner = Planner(history, expectation, 1, 1.0)
    judge = Judge(expectation, Phrasing(history, 15), planner.features, 15, True, 0.0)
    assert {rating: judge.best(planner.plan(UNKNOWN, 1, rating, ()), []) for rating in said} == said
