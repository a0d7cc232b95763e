"""Grammatical errors, as counted by the user's own LanguageTool server."""

import collections
import http.client
import json
import os
import urllib.parse
import urllib.request
from collections.abc import Sequence
from typing import Any

from tqdm import tqdm

from exrec_jax.system.errors import Unavailable

URL_VARIABLE = "EXREC_LANGUAGETOOL_URL"
# Corpora are lower-cased and split at punctuation, which is no error of the model's.
_IGNORED_CATEGORIES = "CASING,TYPOGRAPHY"
_CURE = f"start one with `languagetool-server --port 8081` and set {URL_VARIABLE}=http://127.0.0.1:8081"


def grammar(outputs: Sequence[str]) -> tuple[float, str]:
    """Returns the mean number of errors in an output, and the variant. There is no default server to send text to."""
    url = os.environ.get(URL_VARIABLE, "")
    if not url.startswith(("http://", "https://")):
        raise Unavailable(f"needs a LanguageTool server of your own: {_CURE}")
    errors, version = 0, "?"
    try:
        for text, count in tqdm(collections.Counter(outputs).items(), "grammar", leave=False, disable=None):
            answer = _check(url, text)
            errors += count * len(answer["matches"])
            version = answer["software"]["version"]
    except (OSError, ValueError, KeyError, TypeError, http.client.HTTPException) as error:
        raise Unavailable(f"no LanguageTool answered at {url} ({error}): {_CURE}") from error
    return errors / len(outputs), f"LanguageTool {version}, en-US, without {_IGNORED_CATEGORIES}"


def _check(url: str, text: str) -> dict[str, Any]:
    form = urllib.parse.urlencode({"text": text, "language": "en-US", "disabledCategories": _IGNORED_CATEGORIES})
    # A proxy from the environment would carry the text off the machine.
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"{url.rstrip('/')}/v2/check", form.encode(), timeout=120) as response:
        return json.load(response)
