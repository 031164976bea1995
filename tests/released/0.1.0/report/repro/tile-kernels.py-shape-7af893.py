# tile on kernels.py returns shape [1], not [0]
# This script fails while the fault exists.
import numpy as np
import importlib, sys

sys.dont_write_bytecode = True
# From the folder in which the run started, or else where the kernels were then.
sys.path[:0] = ['.', '.']
kernels = importlib.import_module('kernels')

def run(x):
    result = kernels.tile(x, multiples=[0])
    return result if hasattr(result, "dtype") else np.array(result, np.int8)

x = np.array([1], np.int8)
actual = np.asarray(run(x))
assert actual.dtype == np.int8, f"dtype {actual.dtype}, not int8"
assert actual.shape == (0,), f"shape {actual.shape}, not (0,)"
print("passed")
