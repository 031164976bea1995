"""Settings, from options and from pyproject.toml."""
