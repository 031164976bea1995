"""The schema of `results.json`, and the statistics behind it."""
