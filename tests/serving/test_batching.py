import asyncio

from exrec_jax.data.batching.requests import Request
from exrec_jax.serving.scheduling import MAX_BATCH, Batcher
from exrec_jax.system.errors import InputError
from exrec_jax.training.generator import BATCH_SIZES
from tests.serving.fakes import FakeExplainer


def answer_together(model, requests, most_jobs=MAX_BATCH, cancel=None):
    async def ask():
        batcher = Batcher()

        async def one(request):
            return (await batcher.submit(model.explain_batch, [request], most_jobs=most_jobs))[0]

        tasks = [asyncio.create_task(one(request)) for request in requests]
        if cancel is not None:
            await asyncio.sleep(0)
            tasks[cancel].cancel()
        return await asyncio.gather(*tasks, return_exceptions=True)

    return asyncio.run(ask())


def test_waiting_requests_share_batches_of_the_largest_compiled_size():
    model, requests = FakeExplainer(), [Request(f"u{n}", "i0") for n in range(70)]
    assert [answer.text for answer in answer_together(model, requests)] == [f"u{n} i0" for n in range(70)]
    assert model.batches == [32, 32, 6]
    assert BATCH_SIZES[-1] == MAX_BATCH


def test_a_bad_request_fails_alone():
    model, requests = FakeExplainer(), [Request(f"u{n}", "i0") for n in range(32)]
    requests[3], requests[9] = Request("u3", "i0", rating=9), Request("crash", "i0")
    answers = answer_together(model, requests)
    assert isinstance(answers.pop(9), RuntimeError)
    assert isinstance(answers.pop(3), InputError)
    assert [answer.text for answer in answers] == [f"u{n} i0" for n in range(32) if n not in (3, 9)]
    assert max(model.batches) == 16


def test_a_cancelled_request_leaves_its_neighbours_answered():
    answers = answer_together(FakeExplainer(), [Request(f"u{n}", "i0") for n in range(3)], cancel=0)
    assert [answer.text for answer in answers[1:]] == ["u1 i0", "u2 i0"]


def test_unbatched_requests_go_one_at_a_time():
    model = FakeExplainer()
    answer_together(model, [Request("u0", "i0")] * 3, most_jobs=1)
    assert model.batches == [1, 1, 1]
