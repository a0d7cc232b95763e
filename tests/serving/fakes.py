"""A model whose answers name their requests, and a real server around any app."""

import contextlib
import threading

from exrec_jax.errors import InputError
from exrec_jax.explaining.answers import Explanation, Recommendation
from exrec_jax.serving import server
from exrec_jax.serving.app import make_app
from exrec_jax.serving.messages import Info


class FakeExplainer:
    """Clearing `open` holds the next batch inside the model, with `entered` set."""

    def __init__(self, users=("u0", "u1"), items=("i0", "i1", "i2"), evidence=("the pool was warm",)):
        self.users, self.items, self.evidence = list(users), list(items), list(evidence)
        self.batches, self.open, self.entered = [], threading.Event(), threading.Event()
        self.open.set()

    def _answer(self, user, item, rating=None, keywords=()):
        if rating is not None and rating > 5:
            raise InputError(f"The rating {rating:g} is off the scale; give one from 1 to 5.")
        if user == "crash":
            raise RuntimeError("an inner detail")
        cold = user not in self.users or item not in self.items
        text = " ".join([user, item, *keywords])
        return Explanation(text, rating or 4.0, [] if cold else self.evidence, cold, quote="quote" in keywords)

    def explain_batch(self, requests):
        self.entered.set()
        assert self.open.wait(120)
        answers = [self._answer(**vars(request)) for request in requests]
        self.batches.append(len(requests))
        return answers

    def recommend(self, user, k):
        return [Recommendation(**vars(self._answer(user, item)), item=item) for item in self.items[:k]]


def fake_app(explainer, **changes):
    facts = {"name": "hotel", "model": "fake", "synthetic": False, "rating_range": (1, 5)}
    able = {"predicts_rating": True, "follows_rating": True, "follows_keywords": True}
    return make_app(explainer, Info(users=len(explainer.users), items=len(explainer.items), **facts | able | changes))


@contextlib.contextmanager
def serving(app):
    """Yields the address of `app` on loopback."""
    with server.bind("127.0.0.1", 0) as listener:
        listener.listen()
        running = server.make_server(app)
        thread = threading.Thread(target=running.run, args=([listener],), daemon=True)
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread.start()
        try:
            yield address
        finally:
            running.should_exit = True
            thread.join(60)
