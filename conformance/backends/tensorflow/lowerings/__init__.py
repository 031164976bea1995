"""Each op as TensorFlow ops, for the eager kernels and for XLA."""

from typing import Any

import numpy as np
import tensorflow as tf

from conformance.backends import xla
from conformance.worker.lowering import Context, Lowerings, import_modules

Tensor = Any
raw = tf.raw_ops

EAGER = Lowerings()
XLA = Lowerings(xla.UNSUPPORTED)


def make_operand(context: Context, values: Any) -> Tensor:
    """Return the attribute `values` as a constant of the selected `index_dtype`."""
    return tf.constant(np.array(values, context.get_choice("index_dtype")))


import_modules(__name__, __path__)
