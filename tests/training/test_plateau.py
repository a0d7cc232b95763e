import pytest

import exrec_jax
from exrec_jax.config.loading import load_config
from exrec_jax.training.losses import LossMeter
from exrec_jax.training.progress import Plateau
from exrec_jax.training.step import Stepper
from tests import run_files


def follow(config, losses):
    """Returns the rate's scale after each epoch, until the rule says to stop."""
    train, plateau, scales = load_config(config).train, Plateau(), []
    for loss in losses:
        plateau = plateau.after(loss, train)
        scales.append(plateau.scale(train))
        if plateau.exhausted(train):
            break
    return scales


def test_diffusion_exr_lowers_the_rate_unless_the_best_loss_is_beaten():
    assert follow("tripadvisor_diffusion", [5, 4, 4.5, 4.2, 4, 3.999]) == pytest.approx([1, 1, 0.8, 0.64, 0.512, 0.512])


def test_the_cvae_lowers_the_rate_unless_the_last_loss_is_beaten_by_two_percent():
    assert follow("tripadvisor_cvae", [100, 97.9, 96, 110, 105]) == pytest.approx([1, 1, 0.8, 0.64, 0.64])


@pytest.mark.parametrize(
    ("config", "factor", "limit"), [("tripadvisor_diffusion", 0.8, 10), ("tripadvisor_peter", 0.25, 5)]
)
def test_training_stops_at_the_papers_number_of_failures(config, factor, limit):
    assert follow(config, [1.0] * 50) == pytest.approx([factor**n for n in range(limit + 1)])


@pytest.mark.xdist_group("nrt")
def test_the_rule_sets_the_optimisers_rate_stops_training_and_survives_a_resume(
    settings, tiny_corpus, run, monkeypatch
):
    losses, rates, with_scale = iter([3.0, 2.0, 2.5]), [], Stepper.with_scale

    def validate(*arguments):
        return dict.fromkeys(("text", "inference_text", "rating"), next(losses, 1.0))

    def watch(stepper, state, scale):
        state = with_scale(stepper, state, scale)
        rates.append(float(state.optimizer.hyperparams["learning_rate"]))
        return state

    monkeypatch.setattr(LossMeter, "__call__", validate)
    monkeypatch.setattr(Stepper, "with_scale", watch)
    rule = {"train.plateau_factor": 0.5, "train.plateau_limit": 2}
    exrec_jax.train_model(settings, data=tiny_corpus, workdir=run, settings=rule)
    assert rates[-1] == pytest.approx(0.01)
    rates.clear()
    losses = iter([2.6])
    exrec_jax.train_model(settings, data=tiny_corpus, workdir=run, settings={**rule, "train.max_steps": 600})
    assert rates == pytest.approx([0.01, 0.005])
    logged = [line["learning_rate"] for line in run_files.log(run) if line["split"] == "train"]
    assert logged == pytest.approx([0.02] * 18 + [0.01] * 6)
    assert run_files.manifest(run)["best_step"] == 12
