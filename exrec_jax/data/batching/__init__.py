"""Requests, tokenizers, histories and batches: what a model is given, as NumPy arrays."""
