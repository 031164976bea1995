"""A sample of the ops, for tests of what all ops of a family share."""

from conformance.ops import get_op, get_op_names


def list_one_op_per_family():
    return sorted({get_op(name).family: name for name in reversed(get_op_names())}.values())
