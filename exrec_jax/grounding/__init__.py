"""What the grounded model knows besides its generator: ratings, likely words and checks. No JAX."""
