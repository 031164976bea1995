"""Finds the releases of a runtime in which a case's verdict changes."""
