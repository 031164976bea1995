"""Features of the image ops."""

from conformance.core.case import Case
from conformance.core.tensor import Shape
from conformance.ops.features import Feature
from conformance.ops.spec import OpSpec


def is_image_op(op: OpSpec) -> bool:
    return "output_height" in op.feature_types


def get_nhwc_shape(case: Case, shape: Shape) -> Shape:
    return (shape[0], *shape[2:], shape[1]) if case.attrs.get("layout") == "NCHW" else shape


def _make_input_axis_feature(name: str, axis: int) -> Feature:
    return Feature(
        name, int, "of the input", lambda case, x, shape: get_nhwc_shape(case, x.shape)[axis]
    )


def _make_output_axis_feature(name: str, axis: int) -> Feature:
    return Feature(
        name, int, "of the output", lambda case, x, shape: get_nhwc_shape(case, shape)[axis]
    )


def _make_ratio_feature(name: str, axis: int) -> Feature:
    def classify_ratio(before: int, after: int) -> str:
        if before == after:
            return "same"
        direction = "up" if after > before else "down"
        whole = max(before, after) % max(min(before, after), 1) == 0
        return f"{direction}-whole" if whole else direction

    return Feature(
        name,
        str,
        "`same`, `up`, `down`, or `up-whole` and `down-whole` for whole ratios",
        lambda case, x, shape: classify_ratio(
            get_nhwc_shape(case, x.shape)[axis], get_nhwc_shape(case, shape)[axis]
        ),
    )


IMAGE_FEATURES = (
    *(
        _make_input_axis_feature(name, axis)
        for axis, name in enumerate(("batch", "height", "width", "channels"))
    ),
    _make_output_axis_feature("output_height", 1),
    _make_output_axis_feature("output_width", 2),
    _make_ratio_feature("height_ratio", 1),
    _make_ratio_feature("width_ratio", 2),
    Feature(
        "changes_size",
        bool,
        "the output's shape is not the input's",
        lambda case, x, shape: x.shape != shape,
    ),
)
