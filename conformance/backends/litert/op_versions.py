"""The operator version that a node declares, as TFLite's `op_version.cc` assigns it.

To add a builtin, add its rows to `VERSION_RULES`. A row is a version and a condition (see
`conformance.core.conditions`) on these features of the node:

| feature | value |
| --- | --- |
| `input0`, `input1`, ... | the dtype name of that input |
| `output` | the dtype name of the output |
| `input_count` | the number of inputs |
| `rank` | the rank of input 0 |
| `per_axis` | whether input 0 has per-axis quantization |
| `quantized` | whether input 0 is quantized |
| `broadcast_rank` | the highest input rank if the first two inputs' shapes differ, else 0 |
| `multiplier` | for a quantized MUL, the product of the input scales over the output's |
| `grouped` | for CONV_2D, whether the filters have fewer input channels than input 0 |
| a field of the options table, such as `batchDims` | its value |

The first matching row applies. Without one, the version is 1.
"""

from collections.abc import Sequence
from typing import Any

from conformance.core.conditions import Condition, satisfies_condition
from conformance.core.dtypes import get_dtype_name

# The LiteRT release whose rules these are.
RULES_RELEASE = [2, 5, 1]

VersionRule = tuple[int, Condition]

_NONZERO = {"not": [0]}
_INT8: VersionRule = (2, {"input0": "int8"})
_INT16_OR_INT8: list[VersionRule] = [(3, {"input0": "int16"}), _INT8]
_PAD: list[VersionRule] = [(5, {"input0": "bool"}), (4, {"rank": {"min": 5}}), *_INT16_OR_INT8]
_BROADCASTS_5D = {"broadcast_rank": {"min": 5}}
_PLAIN_INT16 = {"input0": "int16", "quantized": False}
_EXTREMUM: list[VersionRule] = [(4, {"input0": "int16"}), (3, _BROADCASTS_5D), _INT8]
_QUANTIZED_TABLE: list[VersionRule] = [(2, {"input0": ["int8", "int16"]})]
_SPACE_BATCH: list[VersionRule] = [(4, {"input0": "int16"}), (3, {"rank": {"not": [4]}}), _INT8]
_CAST_VERSIONS = {"bfloat16": 7, "float64": 5, "float16": 5, "uint16": 4, "int8": 3, "uint32": 2}

VERSION_RULES: dict[str, list[VersionRule]] = {
    "ADD": [
        (6, {"input0": "float16"}),
        (5, _PLAIN_INT16),
        (4, {"input0": "int64"}),
        *_INT16_OR_INT8,
    ],
    "SUB": [(5, {"input0": "int16"}), (4, {"input0": "int64"}), (3, _BROADCASTS_5D), _INT8],
    "MUL": [
        (8, {"input0": "float16"}),
        (7, _PLAIN_INT16),
        (7, {"input0": "uint32"}),
        (5, {"input0": "int64"}),
        (4, {"input0": "int16"}),
        (3, {"multiplier": {"min": 1}}),
        _INT8,
    ],
    "DIV": [(2, _BROADCASTS_5D)],
    "MAXIMUM": _EXTREMUM,
    "MINIMUM": _EXTREMUM,
    "SQUARED_DIFFERENCE": [_INT8],
    "BATCH_MATMUL": _INT16_OR_INT8,
    "FULLY_CONNECTED": [
        (11, {"quantizedBiasType": _NONZERO}),
        (5, {"keepNumDims": True}),
        (4, {"input0": "int8"}),
    ],
    "SUM": [_INT8],
    "MEAN": _INT16_OR_INT8,
    "REDUCE_MAX": _INT16_OR_INT8,
    "REDUCE_MIN": _INT16_OR_INT8,
    "REDUCE_PROD": [(2, {"input0": ["int8", "int16"]})],
    # Version 1 was withdrawn, and no resolver registers it.
    "BROADCAST_TO": [(5, {"input0": "float16"}), (3, {"input0": ["int8", "int16"]}), (2, {})],
    "CAST": [
        (version, {tensor: dtype})
        for dtype, version in _CAST_VERSIONS.items()
        for tensor in ("input0", "output")
    ],
    "CONCATENATION": [(6, {"input0": "float16"}), (4, {"input0": "uint32"}), *_INT16_OR_INT8],
    "CONV_2D": [
        (8, {"input0": "int16", "quantizedBiasType": _NONZERO}),
        (6, {"grouped": True}),
        (3, {"input0": "int8"}),
    ],
    "DEPTHWISE_CONV_2D": [
        (3, {"input0": "int8"}),
        (2, {"dilationHFactor": {"not": [1]}}),
        (2, {"dilationWFactor": {"not": [1]}}),
    ],
    "AVERAGE_POOL_2D": _INT16_OR_INT8,
    "MAX_POOL_2D": _INT16_OR_INT8,
    "TRANSPOSE_CONV": [(4, {"fusedActivationFunction": _NONZERO}), (3, {"input_count": 4})],
    "DEPTH_TO_SPACE": [_INT8],
    "DEQUANTIZE": [
        (3, {"input0": ["int16", "float16"]}),
        (5, {"input0": "int8", "per_axis": True}),
        _INT8,
    ],
    "DYNAMIC_UPDATE_SLICE": [
        (6, {"input0": "bfloat16"}),
        (4, {"input0": "int16"}),
        (3, {"input0": "float16"}),
        (2, {"input2": "int64"}),
    ],
    "GATHER": [
        (6, {"input1": "int16"}),
        (5, {"batchDims": _NONZERO}),
        (4, {"input0": "int16"}),
        (3, {"input0": "bool"}),
        _INT8,
    ],
    "GATHER_ND": [(5, {"input0": "bool"}), (4, {"input1": "int16"}), (3, {"input0": "int16"})],
    "MIRROR_PAD": _INT16_OR_INT8,
    "PAD": _PAD,
    "PADV2": _PAD,
    "RESIZE_BILINEAR": [(4, {"input0": "int16"}), (3, {"halfPixelCenters": True}), _INT8],
    "RESIZE_NEAREST_NEIGHBOR": [
        (4, {"input0": "int16"}),
        (3, {"halfPixelCenters": True}),
        (3, {"alignCorners": True}),
        _INT8,
    ],
    "REVERSE_V2": [(3, {"input0": "int8"}), (2, {"input0": "bool"})],
    "SLICE": [(5, {"rank": {"min": 5}}), (4, {"input0": "int16"}), _INT8],
    "STRIDED_SLICE": [
        (8, {"offset": True}),
        (7, {"input0": "uint32"}),
        (6, {"ellipsisMask": _NONZERO}),
        (6, {"newAxisMask": _NONZERO}),
        (4, {"rank": {"min": 5}}),
        (3, {"input0": "bool"}),
        _INT8,
    ],
    **dict.fromkeys(("LOGISTIC", "RSQRT", "SOFTMAX", "TANH"), _INT16_OR_INT8),
    **dict.fromkeys(("EXP", "LOG"), _QUANTIZED_TABLE),
    **dict.fromkeys(("BATCH_TO_SPACE_ND", "SPACE_TO_BATCH_ND"), _SPACE_BATCH),
    "GELU": [(3, {"input0": "float16"}), (2, {"input0": ["int8", "uint8"]})],
    "QUANTIZE": [(2, {"output": "int16"})],
    "RELU": [(3, {"input0": "int16"}), (2, {"input0": ["int8", "uint8"]})],
    "TILE": [(3, {"input0": "int8"})],
    "TRANSPOSE": [
        (9, {"input0": "float16"}),
        (8, {"rank": {"min": 7}}),
        (8, {"input0": "bfloat16"}),
        (6, {"rank": 6}),
        (5, {"input0": "int16"}),
        (4, {"rank": 5}),
        (3, {"input0": "bool"}),
        _INT8,
    ],
}


def get_op_version(builtin: str, inputs: Sequence[Any], output: Any, options: Any) -> int:
    """Return the operator version of one node.

    Args:
        builtin: The operator's name in the schema.
        inputs: The node's input tensors, each with `dtype` and `shape`.
        output: The node's output tensor.
        options: A table of the schema's object API, or None.
    """
    features = {
        **(vars(options) if options else {}),
        **{f"input{index}": get_dtype_name(tensor.dtype) for index, tensor in enumerate(inputs)},
        "output": get_dtype_name(output.dtype),
        "input_count": len(inputs),
        "rank": len(inputs[0].shape),
        "quantized": inputs[0].quantization is not None,
        "per_axis": bool(inputs[0].quantization and inputs[0].quantization.is_per_axis),
    }
    shapes = {tuple(tensor.shape) for tensor in inputs[:2]}
    features["broadcast_rank"] = max(map(len, shapes)) if len(shapes) > 1 else 0
    if builtin == "MUL" and all(tensor.quantization for tensor in (*inputs, output)):
        x_scale, y_scale = (tensor.quantization.scale for tensor in inputs)
        features["multiplier"] = x_scale * y_scale / output.quantization.scale
    if builtin == "CONV_2D":
        features["grouped"] = inputs[0].shape[3:] != inputs[1].shape[3:]
    rules = VERSION_RULES.get(builtin, ())
    return next(
        (version for version, condition in rules if satisfies_condition(condition, features)), 1
    )
