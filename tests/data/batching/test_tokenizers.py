import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from exrec_jax.data.batching import tokenizers
from exrec_jax.data.batching.tokenizers import PAD, WordTokenizer, encode_sentences, split_words
from exrec_jax.nn.pretrained.families import load_shape, load_tokenizer

texts = st.lists(st.text(" \t\n\u00a0\x1fab'sé1.😀<|>", max_size=30), max_size=12)


def test_words_end_at_exactly_the_characters_where_pythons_do():
    text = "x".join(chr(code) for code in range(sys.maxunicode + 1) if not 0xD800 <= code < 0xE000)
    distinct, _, words = split_words([text])
    assert [distinct[word] for word in words] == text.split()


@pytest.fixture(scope="module", params=["words", "byte pairs"])
def tokenizer(request, tiny_gpt2):
    if request.param == "words":
        return WordTokenizer(["a", "b", "ab"])
    return load_tokenizer(str(tiny_gpt2), load_shape(str(tiny_gpt2), ["gpt2"]))


@given(texts, st.integers(1, 5), st.integers(1, 9))
def test_encoding_many_texts_equals_encoding_each(tokenizer, texts, max_words, max_tokens):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tokenizers, "_TEXTS_AT_ONCE", 5)
        encoded = encode_sentences(tokenizer, texts, len(texts), max_words, max_tokens)
    for text, row in zip(texts, encoded.tolist(), strict=True):
        expected = [*tokenizer.encode(" ".join(text.split()[:max_words]))[:max_tokens], tokenizer.eos]
        assert row == expected + [PAD] * (max_tokens + 1 - len(expected))
