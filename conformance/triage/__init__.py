"""Diagnosis, grouping and shrinking of failures."""
