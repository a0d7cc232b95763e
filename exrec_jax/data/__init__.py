"""Reviews to a corpus, and a corpus to batches. No JAX."""
