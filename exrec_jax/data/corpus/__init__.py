"""The stored corpus, and the synthetic ones."""
