"""A user's kernel as a backend."""
