"""Sentences, parts of speech, aspects and sentiment, with no pretrained network."""
