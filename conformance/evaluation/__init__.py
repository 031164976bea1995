"""A case with its features and accepted outputs, and the verdict on an outcome."""
