"""Text and ratings from any trained network."""
