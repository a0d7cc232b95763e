"""Settings: what they are, and how files and flags become them."""
