"""What to recommend."""
