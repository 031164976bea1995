"""Samplers for shapes, values and attributes, used by the case generators of the ops."""
