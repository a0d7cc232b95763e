"""Scores a held-out split."""
