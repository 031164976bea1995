"""Tensor types, cases, conditions and serialization. Workers import these modules too."""
