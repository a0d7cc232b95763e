"""The same models in exrec_jax and in PyTorch, and what times them in turns."""
