"""What training hides of a row's condition, and how batches reach the devices."""

import operator

import jax
import numpy as np
import pytest

from exrec_jax.data.batching.history import UNKNOWN
from exrec_jax.data.batching.tokenizers import PAD
from exrec_jax.training import feed
from tests import tiny
from tests.models.parts import Parts


def rows_of(changes, start, stop):
    model = Parts(tiny.settings("diffusion"), {"train.id_dropout": 0, "model.keywords": "feature", **changes})
    batches = [(c.user, c.item, c.history, c.keywords, t.weight) for c, t in model.feed.on_host(0, start, stop)]
    *columns, weight = jax.tree.map(lambda *parts: np.concatenate(parts), *batches)
    return [column[weight > 0] for column in columns]


@pytest.mark.parametrize("share", [0, 0.3])
def test_a_share_of_rows_loses_user_item_and_histories_together_and_keeps_its_keywords(share):
    user, item, history, keywords = rows_of({"train.condition_dropout": share}, 0, 60)
    hidden = user == UNKNOWN
    assert hidden.mean() == pytest.approx(share, abs=share / 6)
    assert ((item == UNKNOWN) == hidden).all()
    assert ((history == PAD).all((1, 2)) == hidden).all()
    assert (keywords != PAD).all()


def test_a_resumed_feed_hides_the_same_rows():
    whole, rest = (rows_of({"train.condition_dropout": 0.3}, start, 14)[0] for start in (0, 8))
    assert whole[-len(rest) :].tolist() == rest.tolist()


def test_blocks_from_rows_on_the_device_and_on_the_host_hold_the_same_batches(monkeypatch):
    changes = {"train.condition_dropout": 0.3, "model.keywords": "feature", "model.keyword_dropout": 0.5}
    monkeypatch.setattr(feed, "_MOST_STEPS_IN_A_BLOCK", 4)

    def batches(room):
        monkeypatch.setattr(feed, "_room_on_a_device", lambda: room)
        source = Parts(tiny.settings("diffusion"), changes).feed
        blocks = jax.device_get(list(source.blocks(0, 1, 14)))
        assert [steps for _, steps in blocks] == [4, 1, 4, 2, 2]
        assert (source._on_devices is not None) == (room > 0)
        return [jax.tree.map(operator.itemgetter(n), block) for block, steps in blocks for n in range(steps)]

    expected = list(Parts(tiny.settings("diffusion"), changes).feed.on_host(0, 1, 14))
    np.testing.assert_equal(batches(0), expected)
    np.testing.assert_equal(batches(2**30), expected)
