"""Folders, caches, signals, errors and the terminal."""
