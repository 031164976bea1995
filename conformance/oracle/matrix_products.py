"""The accepted outputs of `matmul` and `fully_connected`."""

import numpy as np

from conformance.core.case import Case
from conformance.oracle.accepted import AcceptedValues
from conformance.oracle.summation import accept_sum_of_products


def accept_matmul(case: Case, shape: tuple[int, ...]) -> AcceptedValues:
    """The accepted outputs of the `matmul` case, which have the result `shape`."""
    x, y = case.inputs.values()
    x, y = x.mT if case.attrs["transpose_x"] else x, y.mT if case.attrs["transpose_y"] else y
    return accept_sum_of_products(
        np.matmul, x, y, None, x.shape[-1], "none", case.quantization, "y"
    )


def accept_fully_connected(case: Case, shape: tuple[int, ...]) -> AcceptedValues:
    """The accepted outputs of the `fully_connected` case, which have the result `shape`."""
    x, weights, bias = case.inputs.values()
    return accept_sum_of_products(
        lambda x, weights: x @ weights.T,
        x,
        weights,
        bias,
        x.shape[-1],
        case.attrs["activation"],
        case.quantization,
    )
