"""Hugging Face weights in our layers."""
