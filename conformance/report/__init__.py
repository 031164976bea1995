"""Renders results: files under `--out`, and the closing summary."""
