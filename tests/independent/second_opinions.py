"""Every op, computed one element at a time."""

from types import SimpleNamespace

import per_element
import per_element_crop
import per_element_movement
import window_kernels

from conformance.ops import get_op_names

PER_ELEMENT = SimpleNamespace(
    __name__="per_element",
    **{
        name: function
        for module in (per_element, per_element_crop, per_element_movement)
        for name, function in vars(module).items()
        if name in get_op_names()
    },
    **{name: getattr(window_kernels.CORRECT_KERNELS[0], name) for name in window_kernels.OP_NAMES},
)
