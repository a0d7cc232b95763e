"""Scores and floors. Nothing here imports JAX."""
