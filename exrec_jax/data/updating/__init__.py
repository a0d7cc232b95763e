"""Makes a corpus from an older one: reviews are added or replaced, users forgotten and items removed."""
