"""Accepted outputs and error bounds, independent of the reference ops, which they also test."""
