"""The main job, on the built-in sample and at a narrower width, must learn what was planted there."""

import json

import numpy as np

from exrec_jax import train
from exrec_jax.data.corpus.sample import ASPECTS, make_sample


def test_diffusion_learns_the_planted_tastes_and_qualities(tmp_path, capsys):
    narrow = ["model.width=48", "model.feed_forward=64", "model.layers=1", "persona.sentences=2"]
    quick = ["train.learning_rate=0.008", "train.table_learning_rate=0.005", "train.max_epochs=10"]
    assert train.main(["--config", "small_diffusion", "--workdir", str(tmp_path), "--set", *narrow, *quick]) == 0
    assert "synthetic" in capsys.readouterr().out
    planted = make_sample()[1]
    favourite, right_about_hotel = [], {True: [], False: []}
    for row in map(json.loads, (tmp_path / "eval/test/predictions.jsonl").read_text().splitlines()):
        words = set(row["explanation"].split())
        favourite.append(planted.tastes[row["user"]][0] in words)
        for feature in words & ASPECTS.keys():
            good = feature in planted.good_at[row["item"]]
            right_about_hotel[good].append(not words.isdisjoint(ASPECTS[feature].opinions[good]))
    # By chance these would be an eighth and a half.
    assert np.mean(favourite) > 0.8
    assert np.mean([np.mean(verdicts) for verdicts in right_about_hotel.values()]) > 0.65
