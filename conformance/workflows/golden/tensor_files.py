"""The .bin and .npy files of a bundle and of the outputs recorded for it."""

import io
import math
from pathlib import Path

import numpy as np

from conformance.core.case import MAX_ELEMENTS
from conformance.core.dtypes import DTYPES, get_dtype_name
from conformance.core.errors import ConformanceError
from conformance.core.tensor import TensorType

SUFFIXES = {"raw": ".bin", "npy": ".npy"}


def encode_tensor_file(array: np.ndarray, file_format: str) -> bytes:
    """Return the row-major, little-endian content of a file. `file_format` is "raw" or "npy"."""
    array = np.array(array, order="C")
    # .npy has no bfloat16, so the file holds its bits.
    array = array.view(np.uint16) if get_dtype_name(array.dtype) == "bfloat16" else array
    array = array.astype(array.dtype.newbyteorder("<"))
    if file_format == "raw":
        return array.tobytes()
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def read_tensor_file(path: Path, expected: TensorType) -> np.ndarray:
    """Read a .bin file as a tensor of type `expected`, or a .npy file with its own type.

    Raises:
        ConformanceError: The file is missing, truncated or malformed. The message omits `path`.
    """
    try:
        if not path.is_file():
            raise ConformanceError("the file is missing")
        stored_dtype = np.dtype(np.uint16) if expected.dtype.name == "bfloat16" else expected.dtype
        if path.suffix == SUFFIXES["npy"]:
            array = _read_npy(path)
        else:
            _check_size(path.stat().st_size, math.prod(expected.shape) * stored_dtype.itemsize)
            array = np.fromfile(path, stored_dtype.newbyteorder("<")).reshape(expected.shape)
    except OSError as error:
        raise ConformanceError(f"the file is unreadable: {error.strerror}") from None
    array = array.astype(array.dtype.newbyteorder("="))
    # np.save writes an ml_dtypes.bfloat16 array as two opaque bytes per element.
    if array.dtype == stored_dtype or (array.dtype == "V2" and stored_dtype != expected.dtype):
        return array.view(expected.dtype)
    if get_dtype_name(array.dtype) not in DTYPES:
        raise ConformanceError(f"the file holds {array.dtype}, which is not numeric")
    return array


def _read_npy(path: Path) -> np.ndarray:
    try:
        # Mapping checks the file's length against its header before anything is allocated.
        mapped = np.lib.format.open_memmap(path, mode="r")
    except Exception as error:
        # A damaged header fails in several parsers, each with its own exception type.
        raise ConformanceError(f"the file is truncated or is not in .npy format: {error}") from None
    if mapped.size > MAX_ELEMENTS:
        raise ConformanceError(f"the file has over {MAX_ELEMENTS:,} elements")
    return np.array(mapped)


def _check_size(byte_count: int, expected_count: int) -> None:
    if byte_count != expected_count:
        problem = "truncated" if byte_count < expected_count else "too long"
        raise ConformanceError(f"the file is {problem}: {byte_count} bytes, not {expected_count}")
