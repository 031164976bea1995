"""What a user's worker knows about an op. The worker cannot import the op registry."""

import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple

from conformance.core.json_values import decode_attr

REQUIRED = inspect.Parameter.empty


class OpSignature(NamedTuple):
    """The JSON-serializable part of an `OpSpec`.

    Attributes:
        input_count: The number of inputs; 0 if it varies.
        attributes: The names of all attributes.
        encoded_defaults: The JSON value of each attribute that has a default.
        data_index: The index of the data input.
        takes_quantization: Whether the op computes with scales and zero points.
        constraints: The labels that `validates` may list.
        features: The names that limits may test.
    """

    input_count: int
    attributes: list[str]
    encoded_defaults: dict[str, Any]
    data_index: int
    takes_quantization: bool
    constraints: list[str]
    features: list[str]

    @property
    def defaults(self) -> dict[str, Any]:
        """Every attribute, with its default or `REQUIRED`."""
        defaults = self.encoded_defaults
        return {name: decode_attr(defaults.get(name, REQUIRED)) for name in self.attributes}


# By op name.
Signatures = Mapping[str, OpSignature]
