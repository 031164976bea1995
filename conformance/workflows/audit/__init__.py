"""Tests the nodes of a user's .tflite model at their own shapes."""

# Importing it adds its builtins to the registry.
from conformance.workflows.audit import arithmetic_builtins  # noqa: F401
