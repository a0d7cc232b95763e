"""A model whose answers name their requests, and a real server around any app."""

import contextlib
import threading
import types

import httpx
from prometheus_client.parser import text_string_to_metric_families

from exrec_jax.recommender.answers import Explanation, Highlights, Mention, Mentions, Quote, Recommendation, Topic
from exrec_jax.recommender.browsing import Names
from exrec_jax.serving import server
from exrec_jax.serving.access import Access
from exrec_jax.serving.app import make_app
from exrec_jax.serving.live_run import LiveRun, Served
from exrec_jax.serving.messages import Info
from exrec_jax.system.errors import InputError

# Every item's topics, each with how many praise it and how many fault it.
COUNTS = {"safety": (0, 2), "room": (23, 12), "<b>pool</b>": (1, 0)} | {f"topic {n}": (9, 1) for n in range(17)}


def opinions(topic, stance):
    """The second of them may not be shown, and the third has no date or rating."""
    for n in range(COUNTS[topic][stance == "complaint"]):
        source = (None, None) if n == 2 else (f"2024-06-{30 - n:02}", 5.0 if stance == "praise" else 1.0)
        yield Mention(
            f"r{n}", *source, topic, stance, None if n == 1 else f"{topic} {stance} {n}, at some length. " * 3
        )


class FakeExplainer:
    """Clearing `open` holds the next batch inside the model, with `entered` set. `calls` has each batch's users."""

    def __init__(self):
        self.users, self.items = ["u0", "u1"], [f"i{n}" for n in range(100)]
        self.calls, self.open, self.entered = [], threading.Event(), threading.Event()
        self.open.set()
        self.recommender = types.SimpleNamespace(config=types.SimpleNamespace(generates=True))

    @property
    def batches(self):
        return list(map(len, self.calls))

    def _answer(self, user, item, rating=None, keywords=(), language=None):
        if rating is not None and rating > 5:
            raise InputError(f"The rating {rating:g} is off the scale; give one from 1 to 5.")
        if user == "crash":
            raise RuntimeError("an inner detail")
        cold = user not in self.users or item not in self.items
        text = " ".join(filter(None, [user, item, *keywords, language]))
        return Explanation(text, rating or 4.0, [] if cold else ["the pool was warm"], cold, quote=False)

    def _enter(self):
        self.entered.set()
        assert self.open.wait(120)

    def explain_batch(self, requests):
        self._enter()
        answers = [self._answer(**vars(request)) for request in requests]
        self.calls.append([request.user for request in requests])
        return answers

    def highlights(self, item, language=None):
        def quotes(topic, stance):
            return [Quote(m.review, m.date, m.rating, m.text) for m in opinions(topic, stance) if m.text][:3]

        topics = [Topic(t, *n, t == "safety", quotes(t, "praise"), quotes(t, "complaint")) for t, n in COUNTS.items()]
        return Highlights(item, f"Hotel {item}", 1234, 3.26, topics, [language] if language else [])

    def mentions(self, item, topic=None, *, stance=None, offset=0, limit=None):
        found = list(opinions(topic or "room", stance or "praise"))
        return Mentions(found[offset:][:limit], len(found))

    def rank(self, asked):
        return [(asked.like or asked.user, item) for item in self.items[: asked.k]], []

    def explain_candidates(self, offers):
        self._enter()
        self.calls.append([user for user, _ in offers])
        return [Recommendation(**vars(self._answer(user, item)), item=item) for user, item in offers]


def fake_run(explainer, id="first"):
    facts = {"id": id, "name": "hotel", "model": "fake", "synthetic": False, "rating_range": (1, 5)}
    able = {"predicts_rating": True, "follows_rating": True, "follows_keywords": True, "grounded": True}
    reviewed = [{"item": f"i{n}", "title": None, "rating": 4, "time": 0, "wrote": None} for n in range(200)]
    names = {"user": Names(explainer.users, {}), "item": Names(explainer.items, {"i7": "Grand Hôtel® Riviera"})}
    browser = types.SimpleNamespace(names=names, history=lambda user: {"count": 205, "latest": reviewed})
    return Served(explainer, browser, Info(users=len(explainer.users), items=len(explainer.items), **facts | able))


def fake_app(explainer, access=None, **options):
    return make_app(LiveRun(lambda: fake_run(explainer)), access or Access(), **options)


@contextlib.contextmanager
def serving(app, host="127.0.0.1"):
    """Yields the address of `app` on loopback."""
    with server.bind(host, 0) as listener:
        listener.listen()
        running = server.make_server(app)
        thread = threading.Thread(target=running.run, args=([listener],), daemon=True)
        address = f"http://{host}:{listener.getsockname()[1]}"
        thread.start()
        try:
            yield address
        finally:
            running.should_exit = True
            thread.join(60)


@contextlib.contextmanager
def client_of(app):
    with serving(app) as address, httpx.Client(base_url=address, timeout=120, trust_env=False) as client:
        yield client


def metric(client, name, **labels):
    samples = (s for family in text_string_to_metric_families(client.get("/metrics").text) for s in family.samples)
    return next((sample.value for sample in samples if (sample.name, sample.labels) == (name, labels)), 0)


def wait_until(holds):
    for _ in range(12_000):
        if holds():
            return
        threading.Event().wait(0.01)
    raise TimeoutError
