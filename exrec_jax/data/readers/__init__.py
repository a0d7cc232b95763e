"""Files to rows: whatever wraps, encodes or lays out a table, and which column is which."""
