import http.server
import json
import threading
import urllib.parse

import nltk
import numpy as np
import pytest
from textblob import TextBlob

from exrec_jax import InputError
from exrec_jax.evaluation.metrics.extras import URL_VARIABLE
from exrec_jax.evaluation.metrics.inputs import Predictions
from exrec_jax.evaluation.metrics.scorer import score_predictions


def extra(name, references, outputs, embed=None):
    return score_predictions(Predictions(references, outputs), None, protocol="peter", extras=[name], embed=embed)


@pytest.mark.parametrize("name", ["polarity", "subjectivity"])
def test_agreement_is_one_minus_the_mean_squared_difference(name):
    gap = getattr(TextBlob("a great room"), name) - getattr(TextBlob("a bad room"), name)
    assert extra(name, ["a great room", "same"], ["a bad room", "same"]).scores[name] == pytest.approx(1 - gap**2 / 2)


def test_relevance_is_the_mean_cosine():
    vectors = {"east": [1, 0], "north": [0, 1], "between": [0.6, 0.8]}
    card = extra("relevance", ["east"] * 3, list(vectors), lambda texts: np.array([vectors[text] for text in texts]))
    assert card.scores["relevance"] == pytest.approx((1 + 0 + 0.6) / 3)


def test_relevance_without_its_model_passes_on_the_cure():
    def embed(texts):
        raise InputError("download the model")

    assert extra("relevance", ["a"], ["a"], embed).unavailable["relevance"] == "download the model"


def test_meteor_matches_stems_and_synonyms():
    card = extra("meteor", ["the big rooms impress"], ["the large room impress"])
    if "meteor" in card.unavailable:
        pytest.skip(f"meteor {card.unavailable['meteor']}")
    # "room" matches by stem. NLTK looks up the stem "larg" in WordNet and so misses "big": 3 of 4 words in 2 chunks.
    assert card.scores["meteor"] == pytest.approx(100 * 0.75 * (1 - 0.5 * (2 / 3) ** 3))
    assert extra("meteor", ["a car"], ["a auto"]).scores["meteor"] == pytest.approx(100 * (1 - 0.5 / 2**3))
    assert "WordNet 3" in card.signatures["meteor"]


def test_meteor_without_wordnet_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr(nltk.data, "path", [])
    monkeypatch.setitem(
        vars(nltk.corpus), "wordnet", nltk.corpus.LazyCorpusLoader("wordnet", nltk.corpus.WordNetCorpusReader)
    )
    assert "nltk.downloader" in extra("meteor", ["a"], ["a"]).unavailable["meteor"]


class FakeLanguageTool(http.server.BaseHTTPRequestHandler):
    """Finds an error in each "goed"."""

    def do_POST(self):
        form = urllib.parse.parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        if self.path != "/v2/check":
            self.send_error(404)
            return
        self.send_response(200)
        self.end_headers()
        matches = [{}] * form.get("text", [""])[0].count("goed")
        self.wfile.write(json.dumps({"software": {"version": "0.1"}, "matches": matches}).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def language_tool():
    with http.server.HTTPServer(("127.0.0.1", 0), FakeLanguageTool) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_grammar_is_the_mean_number_of_errors(language_tool, monkeypatch):
    monkeypatch.setenv(URL_VARIABLE, language_tool)
    card = extra("grammar", ["a"] * 4, ["we goed & goed", "we goed & goed", "we went", ""])
    assert card.scores["grammar"] == 1
    assert card.signatures["grammar"].startswith("LanguageTool 0.1")


def test_grammar_without_a_server_is_unavailable(language_tool, monkeypatch):
    monkeypatch.delenv(URL_VARIABLE, raising=False)
    assert URL_VARIABLE in extra("grammar", ["a"], ["a"]).unavailable["grammar"]
    monkeypatch.setenv(URL_VARIABLE, f"{language_tool}/elsewhere")
    assert "404" in extra("grammar", ["a"], ["a"]).unavailable["grammar"]


def test_an_unknown_extra_is_named():
    with pytest.raises(InputError, match="Did you mean 'meteor'"):
        extra("metor", ["a"], ["a"])
