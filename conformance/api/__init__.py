"""The Python API that `conformance` exports."""
