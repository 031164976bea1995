"""Drafts a known-finding entry from a saved run."""
