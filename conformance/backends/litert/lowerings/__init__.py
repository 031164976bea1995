"""Each op as TFLite builtins."""

from conformance.core.conditions import Condition
from conformance.worker.lowering import Lowerings, import_modules

LITERT = Lowerings()
# The ops that the delegate implements. It accepts or declines each case at run time.
XNNPACK = Lowerings()


# The dtypes that most kernels with a list of their own leave out.
RARE_DTYPES = ("float64", "uint16", "uint32", "uint64", "complex64", "complex128")


def exclude_dtypes(builtin: str, *dtypes: str) -> dict[str, Condition]:
    """Return the `unsupported` entry for the `dtypes` that the kernel of `builtin` refuses."""
    return {f"{builtin} takes no {', '.join(dtypes)}": {"dtype": list(dtypes)}}


import_modules(__name__, __path__)
