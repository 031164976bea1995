"""Graphs of several ops: their generator, oracle, shrinker and patterns."""
