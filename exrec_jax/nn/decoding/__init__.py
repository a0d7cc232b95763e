"""Samplers, which know no model."""
