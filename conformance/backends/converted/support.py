"""The subset of the TensorFlow lowerings that the converter legalizes to builtins."""

from conformance.backends.arithmetic_limits import NO_QUANTIZED_ARITHMETIC
from conformance.backends.litert.lowerings.indexing import GATHER_INDICES, UPDATE_STARTS
from conformance.backends.litert.lowerings.reshaping import make_block_limits
from conformance.backends.litert.lowerings.windows import CONVOLUTION_DILATIONS, CONVOLUTION_STRIDES
from conformance.backends.tensorflow.lowerings import EAGER, XLA
from conformance.backends.tensorflow.lowerings.windows import WINDOW_FITS
from conformance.core.conditions import Condition
from conformance.worker.lowering import Lowerings

LACKS = {
    **dict.fromkeys(("quantize", "dequantize"), "only calibration makes the converter emit it"),
    "transform": "TFLite has no builtin for it",
    "crop_and_resize": "TFLite has no builtin for it",
    "dilate": "no eager TensorFlow op converts to DILATE",
    "reduce_window": "no eager TensorFlow op converts to STABLEHLO_REDUCE_WINDOW",
}

# The converter keeps its own list per builtin, often shorter than the kernel's. A case outside
# it converts only if its op is folded away.
_COMMON_DTYPES = ("float32", "int32", "int64", "uint8")
_ARITHMETIC = ("float32", "int32", "int64")
_UNARY_OPS = ("relu", "sigmoid", "exp", "log", "rsqrt", "gelu", "hard_swish")
_DTYPES = {
    "add": (*_ARITHMETIC, "float16", "int16"),
    "subtract": _ARITHMETIC,
    "multiply": (*_ARITHMETIC, "float16", "int16", "uint32"),
    "divide": ("float32",),
    "squared_difference": ("float32", "int32"),
    "maximum": (*_ARITHMETIC, "float16"),
    "minimum": _ARITHMETIC,
    "select": (*_ARITHMETIC, "int8", "int16", "uint32"),
    "matmul": ("float32",),
    "fully_connected": ("float32",),
    "reduce": _ARITHMETIC,
    "conv2d": ("float32",),
    "conv2d_transpose": ("float32",),
    "max_pool2d": ("float32",),
    "average_pool2d": ("float32",),
    **dict.fromkeys(_UNARY_OPS, ("float32",)),
    **dict.fromkeys(("tanh", "softmax"), ("float32", "float16")),
    "reshape": (*_COMMON_DTYPES, "bool", "int8", "int16", "uint32", "float16"),
    "dynamic_slice": (*_COMMON_DTYPES, "bool", "int8", "uint32", "float16"),
    "space_to_batch": ("float32", "int32", "int64"),
    "batch_to_space": (*_COMMON_DTYPES, "int8"),
    "broadcast_to": (*_COMMON_DTYPES, "bool", "int8", "int16", "uint32", "complex64"),
    "concat": (*_COMMON_DTYPES, "bool", "int8", "int16", "uint32", "float16"),
    "depth_to_space": (*_COMMON_DTYPES, "int8"),
    "dynamic_update_slice": ("float32", "int32", "int64", "bool", "int8", "int16", "float16"),
    "gather": (*_COMMON_DTYPES, "bool", "int8", "int16"),
    "gather_nd": (*_COMMON_DTYPES, "bool", "int8", "int16"),
    "mirror_pad": (*_COMMON_DTYPES, "int8"),
    "pad": (*_COMMON_DTYPES, "bool"),
    "resize_bilinear": ("float32",),
    "resize_nearest": ("float32",),
    "reverse": (*_COMMON_DTYPES, "bool", "int16"),
    "scatter_nd": (*_COMMON_DTYPES, "bool", "int8"),
    "strided_slice": (*_COMMON_DTYPES, "bool", "int8", "int16", "uint32", "float16"),
    "tile": (*_COMMON_DTYPES, "bool"),
    "transpose": (*_COMMON_DTYPES, "bool", "int8", "float16"),
}

_BROADCAST_RANK: dict[str, Condition] = {
    "the converter broadcasts up to 8 axes": {"rank": {"min": 9}, "broadcasts": True}
}
_ACTIVATION_DTYPES: dict[str, Condition] = {
    "the converter takes Relu6 only for float32": {
        "activation": "relu6",
        "dtype": {"not": ["float32"]},
    },
    "an integer Relu converts only up to 5 axes": {
        "activation": "relu",
        "dtype": {"not": ["float32"]},
        "rank": {"min": 6},
    },
    "the converter has no activation for this dtype": {
        "activation": {"not": ["none"]},
        "dtype": {"not": [*_ARITHMETIC]},
    },
}

# Limits of the graph ops, the converter and the builtins. Those of eager kernels do not apply.
_LIMITS: dict[str, dict[str, Condition]] = {
    "dynamic_slice": {
        **EAGER.support["dynamic_slice"]["unsupported"],
        "the converter's SLICE takes up to 6 axes": {"rank": {"min": 7}},
    },
    "space_to_batch": NO_QUANTIZED_ARITHMETIC | make_block_limits("SPACE_TO_BATCH_ND"),
    "batch_to_space": make_block_limits("BATCH_TO_SPACE_ND"),
    **dict.fromkeys(
        ("add", "multiply"), NO_QUANTIZED_ARITHMETIC | _ACTIVATION_DTYPES | _BROADCAST_RANK
    ),
    "subtract": _ACTIVATION_DTYPES | _BROADCAST_RANK,
    **dict.fromkeys(("divide", "squared_difference", "maximum", "minimum"), _BROADCAST_RANK),
    "select": {"SELECT_V2 takes up to 8 axes": {"rank": {"min": 9}}},
    "matmul": {"BATCH_MATMUL takes up to 5 axes": {"rank": {"min": 6}}},
    "reduce": {
        "by design, TFLite's reductions take an axis twice": {"invalid": "repeated_axis"},
        "the converter takes only int32 axes for MEAN": {
            "reduction": "mean",
            "index_dtype": "int64",
        },
    },
    "max_pool2d": WINDOW_FITS,
    "average_pool2d": WINDOW_FITS,
    "conv2d_transpose": CONVOLUTION_STRIDES,
    "conv2d": {
        **WINDOW_FITS,
        **CONVOLUTION_STRIDES,
        **CONVOLUTION_DILATIONS,
        "input dilations take a strided update, which has no builtin": {"dilates_input": True},
    },
    "transpose": {
        "TRANSPOSE takes up to 8 axes, and the converter merges only static ones": {
            "rank": {"min": 9},
            "shapes": "dynamic",
        }
    },
    "broadcast_to": {"the converter broadcasts up to 8 axes": {"rank": {"min": 9}}},
    "strided_slice": {
        f"the converter slices up to 5 axes, here with {new} new": {
            "input_rank": {"min": 6 - new},
            "new_axes": {"min": new},
        }
        for new in range(3)
    },
    "pad": {
        "the converter pads up to 5 axes": {"rank": {"min": 6}},
        "interior padding takes a strided update, which has no builtin": {"dilates": True},
    },
    "resize_nearest": {
        "by design, RESIZE_NEAREST_NEIGHBOR takes both flags": {"invalid": "both_flags"}
    },
    "reverse": {
        "ReverseV2 takes up to 8 axes": {"rank": {"min": 9}},
        "REVERSE_V2 takes only adjacent axes": {"adjacent_axes": False},
    },
    "concat": {"ConcatV2 takes two inputs or more": {"input_count": 1}},
    "dynamic_update_slice": {
        "DYNAMIC_UPDATE_SLICE takes up to 8 axes": {"rank": {"min": 9}},
        **UPDATE_STARTS,
    },
    "gather": GATHER_INDICES,
    "gather_nd": {
        **GATHER_INDICES,
        "GATHER_ND selects nothing from an empty input": {
            "empty_input": True,
            "index_count": {"min": 1},
        },
    },
    "scatter_nd": {
        "ScatterNd reads indices of rank 1 as a list of vectors": {"indices_rank": 1},
        "by design, SCATTER_ND also fills a scalar result": {"invalid": "rank"},
        "ScatterNd takes int32 and int64 indices": {"index_dtype": {"not": ["int32", "int64"]}},
    },
}


for _op, _rank in {"add": 6, "multiply": 6, "maximum": 5}.items():
    _LIMITS[_op] = _LIMITS[_op] | {
        f"the converter broadcasts float16 up to {_rank} axes": {
            "dtype": "float16",
            "broadcasts": True,
            "rank": {"min": _rank + 1},
        }
    }


def _build_lowerings() -> Lowerings:
    lowerings = Lowerings()
    for op, dtypes in _DTYPES.items():
        # The converter also legalizes XlaDynamicUpdateSlice, which has no eager kernel.
        source = EAGER if op in EAGER.functions else XLA
        limits = {"the converter has no builtin for this dtype": {"dtype": {"not": [*dtypes]}}}
        lowerings.functions[op] = source.functions[op]
        lowerings.support[op] = source.support[op] | {"unsupported": limits | _LIMITS.get(op, {})}
    return lowerings


CONVERTED = _build_lowerings()
