"""The Explainer: a request in, an answer out."""
