"""Hugging Face's checkpoints in our Transformer, and the encoders and the chat model that run them."""
