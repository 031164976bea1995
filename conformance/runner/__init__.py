"""Scheduling, parallel jobs, and the merging of their results."""
