"""The dtypes that a case may hold."""

from contextlib import suppress

import numpy as np

# Simplest first: generators and the shrinker both prefer the front.
DTYPE_NAMES = (
    *("float32", "int32", "int8", "uint8", "int16", "int64", "float16", "bfloat16", "float64"),
    *("uint16", "uint32", "uint64", "bool", "complex64", "complex128"),
)
# Importing ml_dtypes registers bfloat16. Only the environment of `--python` may lack it.
with suppress(ImportError):
    import ml_dtypes  # noqa: F401
DTYPES = {name: np.dtype(name) for name in DTYPE_NAMES if name in np.sctypeDict}
_NAME_BY_DTYPE = {dtype: name for name, dtype in DTYPES.items()}


def get_dtype_name(dtype: np.dtype) -> str:
    """Return `dtype.name` from a table, since NumPy recomputes it on every access."""
    return _NAME_BY_DTYPE.get(dtype) or dtype.name


def is_integer(dtype: np.dtype) -> bool:
    return dtype.kind in "iu"


def is_inexact(dtype: np.dtype) -> bool:
    # bfloat16 has kind "V", so floats are known by what they are not.
    return dtype.kind not in "iub"


def view_real_parts(array: np.ndarray) -> np.ndarray:
    """The array with a last axis of its real parts: two for complex values, otherwise one."""
    return np.ascontiguousarray(array[..., None]).view(array.real.dtype)
