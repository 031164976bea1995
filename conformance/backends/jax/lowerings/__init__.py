"""Each op as the equivalent public JAX function, or as a composition of several."""

from typing import Any

from conformance.backends import xla
from conformance.worker.lowering import Lowerings, import_modules

Array = Any

JAX = Lowerings(xla.UNSUPPORTED)


import_modules(__name__, __path__)
