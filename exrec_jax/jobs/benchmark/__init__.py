"""Speed and memory of training and decoding."""
