"""Limits of PAD and PADV2, for the lowerings and for `audit`, which does not import LiteRT."""

PAD_DTYPES = ("float32", "float16", "bfloat16", "int8", "uint8", "int16", "int32", "int64", "bool")
PAD_MAX_RANK = 5
XNNPACK_MAX_RANK = 6
