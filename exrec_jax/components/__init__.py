"""The parts of a run. Each can fit, update, save and load."""
