"""From a trained run to explanations."""
