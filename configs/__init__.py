"""The shipped configs. `--config` takes any of them by its bare name."""
