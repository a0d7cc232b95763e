"""The run folder: settings, assets, checkpoints, the log and results."""
