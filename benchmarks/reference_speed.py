"""The reference ops on large inputs, against TensorFlow eager or LiteRT, in CPU time on one thread.

python benchmarks/reference_speed.py [OP...]
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import ctypes
import statistics
import sys
import time
import timeit
import tracemalloc
from collections.abc import Callable
from functools import partial

import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from conformance.backends.litert.lowerings import LITERT
from conformance.backends.litert.model import Model
from conformance.backends.tensorflow.lowerings import EAGER
from conformance.core.case import OUTPUT, Case
from conformance.ops import get_op
from conformance.worker.protocol import Request

_CALL_COUNT = 9
# Parameters of mallopt, from malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_random = np.random.default_rng(0)


def make_case(
    op: str, shape: tuple[int, ...], operands: dict | None = None, /, **attrs: object
) -> Case:
    inputs = {"x": _random.random(shape, np.float32)} | (operands or {})
    return Case.from_op(op, inputs, get_op(op).defaults | attrs, lowering={"operands": "constant"})


def make_convolution(
    size: int, depth: int, window: int, channels: int, stride: int = 1, groups: int = 1
) -> Case:
    filters = _random.random((channels, window, window, depth // groups), np.float32)
    operands = {"filters": filters, "bias": _random.random(channels, np.float32)}
    padding = [[(window - stride) // 2, (window - stride + 1) // 2]] * 2
    attrs = {"strides": [stride, stride], "padding": padding, "groups": groups}
    return make_case("conv2d", (1, size, size, depth), operands, **attrs)


def make_matmul(x_shape: tuple[int, ...], y_shape: tuple[int, ...]) -> Case:
    return make_case("matmul", x_shape, {"y": _random.random(y_shape, np.float32)})


FULL_HD, HD = (1, 1080, 1920, 3), (1, 720, 1280, 3)
ZERO = {"padding_value": np.zeros((), np.float32)}
ROTATION = {"transforms": np.float32([[0.96, -0.28, 190, 0.28, 0.96, -250, 1e-5, 0]])}
CASES = [
    make_case(
        "pad", (16, 256, 256, 4), ZERO, low=[0, 2, -3, 0], high=[0, 1, 4, 0], interior=[0] * 4
    ),
    make_case("pad", (1024, 1024), ZERO, low=[1, 1], high=[-1, 2], interior=[1, 1]),
    make_case("dilate", (1024, 1024), ZERO, dilations=[2, 2]),
    make_case("dilate", (1, 128, 128, 64), ZERO, dilations=[1, 2, 2, 1]),
    make_case("broadcast_to", (1, 2048), shape=[2048, 2048]),
    make_case("broadcast_to", (64, 1, 256, 1), shape=[64, 16, 256, 16]),
    make_case("resize_bilinear", FULL_HD, size=[720, 1280], half_pixel_centers=True),
    make_case("resize_bilinear", HD, size=[1080, 1920], half_pixel_centers=True),
    make_case("resize_nearest", FULL_HD, size=[720, 1280]),
    make_case("resize_nearest", HD, size=[1080, 1920]),
    make_case("transform", FULL_HD, ROTATION, interpolation="nearest"),
    make_case("transform", FULL_HD, ROTATION, interpolation="bilinear", fill_mode="reflect"),
    # Layers of ResNet-50, MobileNet and BERT.
    make_convolution(224, 3, 7, 64, stride=2),
    make_convolution(56, 64, 3, 64),
    make_convolution(14, 256, 3, 256),
    make_convolution(28, 512, 1, 128),
    make_convolution(56, 144, 3, 144, groups=144),
    make_convolution(112, 96, 3, 96, stride=2, groups=96),
    make_matmul((384, 768), (768, 3072)),
    make_matmul((12, 384, 64), (12, 64, 384)),
]


def make_runtime_call(case: Case) -> Callable[[], object]:
    request = Request(case, {OUTPUT: get_op(case.op).infer_type(case)})
    if case.op not in ("pad", "dilate"):
        tensors = {id(array): tf.constant(array) for array in case.inputs.values()}
        fed_tensors = [tensors[id(array)] for array in case.fed_inputs.values()]
        return lambda: EAGER.lower_case(request, fed_tensors, lambda array: tensors[id(array)])
    model = Model(request, LITERT)
    (output,) = model.outputs
    interpreter = Interpreter(
        model_content=model.serialize_flatbuffer(),
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    )
    interpreter.allocate_tensors()

    def invoke() -> np.ndarray:
        interpreter.set_tensor(0, case.inputs["x"])
        interpreter.invoke()
        return interpreter.get_tensor(output.index)

    return invoke


def measure_cpu_seconds(call: Callable[[], object]) -> float:
    times = timeit.repeat(call, timer=time.process_time, number=1, repeat=_CALL_COUNT)
    return statistics.median(times)


def retain_freed_memory() -> None:
    """Stop glibc from unmapping freed arrays.

    Otherwise page faults can triple the time of either side, depending on earlier allocations.
    """
    libc = ctypes.CDLL("libc.so.6")
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)


def main(ops: list[str]) -> None:
    retain_freed_memory()
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    for case in (each for each in CASES if not ops or each.op in ops):
        reference = partial(get_op(case.op).reference, *case.inputs.values(), **case.attrs)
        input_bytes = sum(array.nbytes for array in case.inputs.values())
        tracemalloc.start()
        output = reference()
        memory_ratio = (tracemalloc.get_traced_memory()[1] + input_bytes) / (
            input_bytes + output.nbytes
        )
        tracemalloc.stop()
        runtime_seconds, seconds = map(measure_cpu_seconds, (make_runtime_call(case), reference))
        print(
            f"{case.op} {[array.shape for array in case.inputs.values()]}: {seconds * 1e3:.1f} ms, "
            f"{runtime_seconds / seconds:.2f}x speed, {memory_ratio:.2f}x memory"
        )


if __name__ == "__main__":
    main(sys.argv[1:])
