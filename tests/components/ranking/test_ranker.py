import dataclasses
import functools
import json
import types

import numpy as np
import pytest
from etils import epath
from hypothesis import given
from hypothesis import strategies as st

from exrec_jax.components.ranking import signals, tuning
from exrec_jax.components.ranking.holdout import Holdout
from exrec_jax.components.ranking.network import learn
from exrec_jax.components.ranking.ranker import Ranker, Reviewed
from exrec_jax.components.ranking.signals import RankerConfig
from exrec_jax.components.ranking.tuning import tune
from tests.components.ranking.shops import DAY, STARS, interactions, shop

PLAIN = RankerConfig()


@functools.cache
def learnt():
    network = learn([fold.examples(1) for fold in tuning._folds(interactions(shop()), by_last=False)])
    return RankerConfig(prior=0.01, trend=0.5, network=tuple(network.parameters().tolist()))


def fitted(rows, config=PLAIN, scale=STARS):
    return Ranker.solve(interactions(rows, scale), config)


def names(ranked):
    return [each.item for each in ranked]


@pytest.fixture(params=["dense", "factored", "network"])
def config(request, monkeypatch):
    if request.param == "factored":
        monkeypatch.setattr(signals, "DENSE_ITEMS", 0)
    return learnt() if request.param == "network" else RankerConfig(30, prior=0.01, trend=0.5)


@pytest.fixture
def ranker(config):
    return fitted(shop(), config)


def test_a_user_is_offered_the_rest_of_their_own_kind(ranker):
    for user in range(12):
        reviewed = {item for name, item, *_ in shop() if name == f"u{user}"}
        rest = {f"i{item:03}" for item in range(user % 6, 60, 6)} - reviewed
        assert set(names(ranker.recommend(f"u{user}", 4))) == rest


def test_the_reasons_are_the_liked_items_whose_removal_lowers_the_score_most(ranker):
    liked = ["i000", "i006", "i012", "i018", "i001"]
    for ranked in ranker.recommend("visitor", 5, liked=liked):
        without = {
            item: ranker.recommend("visitor", 1, liked=set(liked) - {item}, candidates=[ranked.item])[0].score
            for item in liked
        }
        assert ranked.because == tuple(sorted(liked, key=without.get)[:3])
        assert not ranked.popular


def test_an_item_that_lowers_the_score_is_no_reason():
    # Given "a", whoever has "b" lacks "c".
    rows = [(f"{other}{n}", item) for other in "bc" for n in range(9) for item in ("a", other)]
    assert fitted(rows, RankerConfig(3)).recommend("", 1, liked=["a", "b"])[0].because == ("a",)


@pytest.mark.parametrize("scale, liked, not_liked", [((1, 5), 4, 3.5), ((0, 1), 1, 0), ((1, 10), 8, 7)])
def test_only_an_item_rated_in_the_top_quarter_of_the_scale_is_a_reason(scale, liked, not_liked):
    rows = [("me", "a", liked), ("me", "b", not_liked), ("me", "c", np.nan), *(("you", item, liked) for item in "abcd")]
    assert fitted(rows, scale=scale).recommend("me", 1)[0].because == ("a",)


def test_a_new_user_gets_what_is_both_popular_and_liked_marked_as_such():
    rows = [("", "disputed", rating) for rating in [5] * 12 + [1] * 18]
    rows += [("", "loved")] * 10 + [("me", "rare")]
    ranked = fitted(rows).recommend("stranger", 5)
    assert [(each.item, each.because, each.popular) for each in ranked] == [
        (item, (), True) for item in ("loved", "disputed", "rare")
    ]


def test_anonymous_reviewers_are_not_one_user():
    ranker = fitted([("", "a"), ("", "b"), ("me", "a")])
    assert ranker.users == ["me"] and ranker.history("") == []
    assert ranker.recommend("me", 1)[0].popular


def test_a_list_that_the_history_cannot_fill_ends_with_popular_items():
    ranker = fitted([("me", "a"), ("you", "a"), ("you", "b"), ("x", "c"), ("x", "d"), ("y", "d")])
    assert [(each.item, each.popular) for each in ranker.recommend("me", 9)] == [("b", False), ("d", True), ("c", True)]


def test_the_request_narrows_the_list_and_keeps_its_order(ranker):
    order = names(ranker.recommend("u0", 60))
    assert names(ranker.recommend("u0", 9, candidates=[order[7], "nothing", order[2]])) == [order[2], order[7]]
    assert names(ranker.recommend("u0", 2, exclude=[order[0], "nothing"])) == order[1:3]
    assert names(ranker.recommend("u0", 2, allowed=np.isin(ranker.items, order[5:]))) == order[5:7]
    assert ranker.recommend("u0", 2, candidates=[]) == []
    assert ranker.unknown(["nothing", order[0], "nothing"]) == ["nothing"]
    assert set(np.array(ranker.items)[ranker.eligible("u0")]) == set(order)


def test_reviewed_items_are_offered_on_request_and_are_never_their_own_reason(ranker):
    ranked = ranker.recommend("u0", 60, include_reviewed=True)
    assert sorted(names(ranked)) == ranker.items
    assert not any(each.item in each.because for each in ranked)


def test_of_repeated_reviews_the_latest_with_a_rating_counts():
    rows = [("me", "a", 2, "", 5.0), ("me", "a", 5, "", 1.0), ("me", "a", np.nan, "", 9.0), ("me", "b", np.nan)]
    assert fitted(rows).history("me") == [Reviewed("a", 2.0, 5.0, False), Reviewed("b", None, None, False)]


def test_words_link_items_that_share_no_user():
    rows = [("me", "a", 5, "nylon strings"), ("x", "b", 5, "a cable"), ("y", "c", 5, "steel strings")]
    assert fitted(rows, PLAIN).recommend("me", 1)[0][::2] == ("c", ("a",))


def test_trend_favours_what_is_reviewed_lately():
    rows = [("", "was" if day < 12 else "is", 5, "", day * DAY) for day in range(20)]
    assert [names(fitted(rows, RankerConfig(trend=trend)).recommend("", 1)) for trend in (0, 1)] == [["was"], ["is"]]


def loaded_from(assets):
    return Ranker.load(None, types.SimpleNamespace(read_asset=lambda name: (assets / name).read_bytes()))


def test_a_saved_ranker_answers_the_same_and_holds_no_word_of_a_review(ranker, tmp_path):
    ranker.save(epath.Path(tmp_path))
    loaded = loaded_from(tmp_path)
    assert loaded.config == ranker.config
    for user in ("u3", "stranger"):
        assert loaded.recommend(user, 10) == ranker.recommend(user, 10)
        assert loaded.history(user) == ranker.history(user)
    assert not any(b"kind" in file.read_bytes() for file in tmp_path.glob("*/*"))


ROWS = st.lists(
    st.tuples(
        st.sampled_from(["", "u", "v", "w"]),
        st.sampled_from("abcde"),
        st.sampled_from([1.0, 5.0, np.nan]),
        st.sampled_from(["", " ", "!", "good tone", "good cable", "好"]),
        st.sampled_from([np.nan, -1e9, 0.0, 2e9]),
        st.sampled_from(["train", "validation", "test"]),
    ),
    max_size=12,
)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dense_items", [0, 10])
@given(rows=ROWS, scale=st.sampled_from([STARS, (5.0, 5.0)]), k=st.integers(0, 7))
def test_any_few_rows_give_full_ordered_lists_of_unreviewed_items(dense_items, rows, scale, k, tmp_path_factory):
    folder = epath.Path(tmp_path_factory.getbasetemp() / "ranker")
    stored = json.dumps(dataclasses.asdict(tune(interactions(rows, scale))))
    for config in (RankerConfig(**json.loads(stored)), learnt()):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(signals, "DENSE_ITEMS", dense_items)
            fitted(rows, config, scale).save(folder)
        ranked = loaded_from(folder).recommend("u", k)
        unreviewed = {row[1] for row in rows} - {row[1] for row in rows if row[0] == "u"}
        assert len(set(names(ranked)) & unreviewed) == len(ranked) == min(k, len(unreviewed))
        scores = [each.score for each in ranked]
        assert np.isfinite(scores).all() and scores == sorted(scores, reverse=True)


def test_without_any_rating_an_item_that_was_taken_up_counts_as_liked():
    rows = [(user, item, np.nan, "", np.nan) for user, item in ("ua", "ub", "va", "wc")]
    first = fitted(rows, RankerConfig()).recommend("v", 1)[0]
    assert (first.item, first.because) == ("b", ("a",))


def test_an_order_counts_as_seen_and_a_click_only_as_a_reason():
    events = [("me", "a"), ("me", "b", "click"), *(("you", item) for item in "abc"), ("", "d")]
    ranker = Ranker.solve(interactions(events=events), PLAIN)
    ranked = {each.item: each.because for each in ranker.recommend("me", 9)}
    assert (ranked["b"], set(ranked["c"]), ranked["d"], len(ranked)) == (("a",), {"a", "b"}, (), 3)
    assert ranker.history("me") == [Reviewed("a", None, None, True)]


def test_a_low_rating_outweighs_the_order_before_and_the_click_after_it():
    rows = interactions([("me", "a", 1, "", 5.0)], events=[("me", "a", "order", 1.0), ("me", "a", "click", 9.0)])
    assert Ranker.solve(rows, PLAIN).history("me") == [Reviewed("a", 1.0, 5.0, False)]


def test_items_that_only_the_catalogue_has_are_ranked_by_their_words(config):
    catalogue = [(f"new{kind}", f"Thing{kind}", f"(KIND{kind})") for kind in range(6)] + [("bare",)]
    ranker = Ranker.solve(interactions(shop(), catalogue=catalogue), config)
    for user in range(6):
        ranked = ranker.recommend(f"u{user}", 9, candidates=[entry[0] for entry in catalogue])
        assert (len(ranked), ranked[0].item, ranked[0].popular) == (7, f"new{user}", False) and ranked[0].because
    for ranked in (ranker.recommend("", 5, liked=["new2"]), ranker.similar("new2", 5)):
        assert {int(item[1:]) % 6 for item in names(ranked)} == {2}
    assert "new2" in names(ranker.similar("i002", 10))
    assert ranker.similar("bare", 5) == ranker.similar("unknown", 5) == []


def test_similar_items_are_of_the_same_kind_and_never_the_item_itself(ranker):
    similar = ranker.similar("i000", 9)
    assert set(names(similar)) == {f"i{item:03}" for item in range(6, 60, 6)}
    assert {each.because for each in similar} == {("i000",)}
    assert ranker.similar("i000", 2, np.isin(ranker.items, names(similar[3:]))) == similar[3:5]


@pytest.mark.parametrize("prior", [1e-4, 3.0])
@pytest.mark.parametrize("catalogue", [[], [("new", "kind1")]])
def test_lists_made_together_are_those_made_one_by_one(config, prior, catalogue):
    clicks = [(f"u{n}", f"i{n:03}", "click") for n in range(30)]
    rows = interactions(shop(users=60, items=120, kinds=30, each=3), events=clicks, catalogue=catalogue).distinct()
    config = dataclasses.replace(config, prior=prior)
    ranker, holdout = Ranker.solve(rows, config), Holdout.of(signals.Signals(rows), rows)
    lists = holdout.signals.model(config).lists(np.arange(len(ranker.users)), 10, holdout.seen, holdout.offered)
    for user, items in zip(ranker.users, np.array(ranker.items)[lists], strict=True):
        scores = {each.item: each.score for each in ranker.recommend(user, 200)}
        assert [scores[item] for item in items] == pytest.approx(list(scores.values())[:10], abs=1e-6)
