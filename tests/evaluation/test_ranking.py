import collections
import json

import numpy as np
import pytest

from exrec_jax.components.ranking.ranker import Ranker
from exrec_jax.components.ranking.signals import RankerConfig
from exrec_jax.components.ranking.tuning import tune
from exrec_jax.evaluation import ranking
from exrec_jax.evaluation.ranking import score_ranking
from exrec_jax.reporting.terminal import format_scores
from exrec_jax.system.errors import Unavailable
from tests.components.ranking.shops import SPARSE, interactions, shop
from tests.reporting.made_runs import make_run

ROWS = shop(**SPARSE)


def recall(offer, split):
    wanted = collections.defaultdict(set)
    for user, item, rating, *_, side in ROWS:
        if side == split and rating >= 4:
            wanted[user].add(item)
    return np.mean([len(items & set(offer(user))) / len(items) for user, items in wanted.items()])


@pytest.mark.parametrize("split, seen", [("test", ("train", "validation")), ("validation", ("train",))])
def test_the_scores_are_those_of_rankers_that_never_saw_the_held_out_rows(split, seen):
    known = [row for row in ROWS if row[5] in seen]
    result = score_ranking(interactions(ROWS), split, tune(interactions(ROWS)))
    assert result.config == tune(interactions(known))
    for scores, config in (
        (result.scores, result.config),
        (result.floors["ease"], RankerConfig(result.config.penalty)),
    ):
        # The floor knows no words.
        ranker = Ranker.solve(interactions([row[: 6 if config.network else 3] for row in known]), config)
        expected = recall(lambda user, ranker=ranker: [each.item for each in ranker.recommend(user, 10)], split)
        assert scores["recall10"] == pytest.approx(expected)

    likes = collections.Counter(item for _, item, rating, *_ in known if rating >= 4)
    popular, reviewed = sorted(likes, key=lambda item: (-likes[item], item)), {row[:2] for row in known}
    expected = recall(lambda user: [item for item in popular if (user, item) not in reviewed][:10], split)
    assert result.floors["popularity"]["recall10"] == pytest.approx(expected)
    assert result.scores["ndcg10"] > result.floors["ease"]["ndcg10"] > result.floors["popularity"]["ndcg10"]


def test_an_item_seen_only_in_held_out_rows_is_a_miss():
    rows = [("me", "a"), ("you", "b"), ("me", "c", 5, "", 0.0, "test")]
    assert score_ranking(interactions(rows), "test").scores == {"ndcg10": 0, "recall10": 0, "coverage": 0.5}


def test_many_users_are_sampled_the_same_way_each_time(monkeypatch):
    monkeypatch.setattr(ranking, "MOST_SCORES", 0)
    monkeypatch.setattr(ranking, "FEWEST_SAMPLED", 20)
    first, second = (score_ranking(interactions(ROWS), "test", RankerConfig()) for _ in range(2))
    assert first == second and first.users == 20


@pytest.mark.parametrize("held", [("me", "b", 2.0), ("", "b", 5.0), ("me", "a", 5.0)])
def test_disliked_anonymous_and_repeated_rows_leave_nothing_to_score(held):
    with pytest.raises(Unavailable, match="no named user likes a new item in the test rows"):
        score_ranking(interactions([("me", "a"), ("you", "b"), (*held, "", 0.0, "test")]), "test")


def test_an_evaluation_says_why_it_has_no_ranking_scores(tmp_path):
    run = make_run(tmp_path, rank=lambda: score_ranking(interactions([("me", "a")]), "test"))
    result = json.loads((run / "eval/test/scores.json").read_text())
    assert "ndcg10" not in result["scores"] and "ease" not in result["floors"]
    assert "ndcg10, recall10, coverage unavailable: no named user" in format_scores(result)
