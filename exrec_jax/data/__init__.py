"""Reviews, corpora, tokenizers and batches. Nothing here imports JAX."""
