import numpy as np
import pytest

from exrec_jax.components.ranking import links
from exrec_jax.components.ranking.holdout import Holdout
from exrec_jax.components.ranking.network import Network
from exrec_jax.components.ranking.signals import RankerConfig, Signals
from tests.components.ranking.shops import interactions, shop


def test_links_count_the_pairs_in_each_history_however_the_items_are_blocked(monkeypatch):
    rows = interactions(shop(users=40, telling=False)).distinct()
    histories = rows.by_user()
    following, after = np.zeros((2, len(rows.items), len(rows.items)))
    for user in range(len(rows.users)):
        own = histories.item[histories.user == user]
        for place, item in enumerate(own):
            following[item, own[place + 1 : place + 2]] += 1
            after[item, own[place + 1 :]] += 1
    monkeypatch.setattr(links, "_PAIRS_AT_ONCE", 100)
    found = Signals(rows).links
    pairs = found.closeness.tocoo().coords
    for column, expected in ((0, following), (2, after), (3, following.T), (5, after.T)):
        assert found.counts[:, column].tolist() == expected[pairs].tolist()
        assert found.counts[:, column].sum() == expected.sum()


def test_the_loss_is_that_of_the_rankers_scores_and_the_gradient_is_its_slope():
    rows, random = interactions(shop()).distinct(), np.random.default_rng(0)
    fold = Holdout.of(Signals(rows.take(rows.in_split("train"))), rows.take(~rows.in_split("train")))
    examples = fold.examples(1)
    decays, features = examples.history_features.shape[1], examples.link_features.shape[1]
    parameters = random.normal(0, 0.2, decays + 17 * (features + 1) + 16)
    loss, gradient = examples.loss(Network.of(parameters, decays))

    model = fold.signals.model(RankerConfig(prior=0, network=tuple(parameters)))
    scores = model.scores(model.histories[fold.users]) * (fold.seen[fold.users].toarray() == 0)
    wanted = fold.liked[fold.users].toarray() & (scores > 0)
    expected = [np.log(own.sum() / own[hits]).mean() for own, hits in zip(scores, wanted, strict=True) if hits.any()]
    assert loss == pytest.approx(sum(expected), rel=1e-4)

    for part in np.split(np.arange(len(parameters)), [decays, -16]):
        step = np.zeros_like(parameters)
        step[part] = 0.003 * gradient[part] / np.linalg.norm(gradient[part])
        ahead, behind = (examples.loss(Network.of(parameters + way * step, decays))[0] for way in (1, -1))
        assert (ahead - behind) / 2 == pytest.approx(gradient @ step, rel=0.02)
