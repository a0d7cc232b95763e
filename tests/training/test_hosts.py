"""What two processes on loopback share: sentences to embed, compiled programs, waiting, failure and SIGTERM."""

import contextlib
import functools
import os
import signal
import time

import jax
import numpy as np
import pytest
from jax.experimental.compilation_cache import compilation_cache

from exrec_jax.components.claims import index
from exrec_jax.components.component import TrainingData
from exrec_jax.config.loading import load_config
from exrec_jax.nn import sharding
from exrec_jax.runs import lifecycle
from exrec_jax.runs.folder import RunFolder
from exrec_jax.system.errors import InputError
from exrec_jax.training import assets
from tests import processes, tiny
from tests.components.claims import shops

pytestmark = pytest.mark.xdist_group("hosts")

SHUTDOWN_SECONDS = 2


def join(variables):
    os.environ.update(variables)
    jax.distributed.initialize = functools.partial(
        jax.distributed.initialize, shutdown_timeout_seconds=SHUTDOWN_SECONDS
    )
    sharding.join_hosts(False)


@contextlib.contextmanager
def joined():
    """Yields a function that has both hosts make one call, and returns their results."""
    with processes.worker(1) as first, processes.worker(1) as second:
        hosts = first, second

        def results(calls):
            return [call.result(processes.PATIENCE_SECONDS) for call in calls]

        def on_both(*call):
            return results([host.submit(*call) for host in hosts])

        results([host.submit(join, variables) for host, variables in zip(hosts, processes.two_hosts(), strict=True)])
        yield on_both
        on_both(leave)


def leave():
    jax.distributed.shutdown()


@pytest.fixture(scope="module")
def on_both():
    with joined() as on_both:
        yield on_both


def embedded(model):
    """Returns the vectors that a run would store, and how many sentences this process embedded."""
    asked = []

    def counting(embed):
        return lambda *arguments: (asked.extend(arguments[-1]), embed(*arguments))[1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sharding, "_TEXTS_IN_AN_EXCHANGE", 44)
        patch.setattr(assets.LexicalEmbedder, "__call__", counting(assets.LexicalEmbedder.__call__))
        patch.setattr(shops.StandIn, "read", counting(shops.StandIn.read))
        patch.setattr(index, "load_reader", lambda base: shops.StandIn())
        config = load_config(tiny.settings(model) if model == "diffusion" else "small_grounded")
        if config.persona:
            return assets.Assets.fit(config, tiny.corpus()).vectors, len(asked)
        return index.ReviewIndex.fit(config, TrainingData.of(tiny.corpus(), every_host=True)).claims.vectors, len(asked)


@pytest.mark.parametrize("model", ["diffusion", "grounded"])
def test_each_host_embeds_half_of_the_sentences_and_ends_with_all_the_vectors(on_both, model):
    alone, total = embedded(model)
    (first, of_first), (second, of_second) = on_both(embedded, model)
    np.testing.assert_array_equal(first, alone)
    np.testing.assert_array_equal(second, alone)
    assert of_first + of_second == total > 20
    assert abs(of_first - of_second) <= 2


def compile_in(run):
    jax.config.update("jax_compilation_cache_dir", None)
    compilation_cache.reset_cache()
    sharding.start_jax(RunFolder(run).compiled)
    return processes.cache_hits()


def test_every_host_reads_the_programs_in_the_run_which_can_still_begin(on_both, tmp_path):
    assert on_both(compile_in, tmp_path) == [1, 1]
    assert any("doubled" in entry.name for entry in RunFolder(tmp_path).compiled.iterdir())
    lifecycle.check_claim(RunFolder(tmp_path))
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="not a run"):
        lifecycle.check_claim(RunFolder(tmp_path))


def flags_raised_by_each_host_in_turn():
    return [sharding.on_any_host(jax.process_index() == raiser) for raiser in (0, None, 1, None)]


def test_every_host_learns_of_a_flag_that_one_raised(on_both):
    assert on_both(flags_raised_by_each_host_in_turn) == [[True, False, True, False]] * 2


def fail_on(host):
    try:
        with sharding.jax_job(False):
            if jax.process_index() == host:
                raise InputError("The disk is full.")
    except (InputError, sharding.HostFailed) as error:
        return str(error).partition(" of this job")[0]


def test_a_host_that_fails_is_named_to_the_other_and_both_can_run_another_job(on_both):
    assert on_both(fail_on, 0) == ["The disk is full.", "Process 0"]
    assert on_both(fail_on, 1) == ["Process 1", "The disk is full."]
    assert on_both(fail_on, None) == [None, None]


def score_slowly_and_leave():
    with sharding.jax_job(False):
        if sharding.is_lead():
            time.sleep(SHUTDOWN_SECONDS + 1.5)
    leave()
    return "left"


def test_the_lead_may_work_alone_for_longer_than_jax_waits_at_shutdown():
    with joined() as on_both:
        assert on_both(score_slowly_and_leave) == ["left", "left"]


def join_and_be_terminated():
    sharding.join_hosts(False)
    os.kill(os.getpid(), signal.SIGTERM)


def test_sigterm_ends_a_host_that_has_joined_and_not_begun_to_train():
    alone = processes.two_hosts()[0] | {"EXREC_PROCESS_COUNT": "1"}
    status, output = processes.exrec("--help", variables=alone, before=join_and_be_terminated)
    assert status == -signal.SIGTERM, output
