"""`audit` checks every node that LiteRT runs, on exactly the kernel sets that run it."""

import numpy as np
from tflite_files import ModelFile


def audit_passing_backends(cli, path):
    """Return, per node, the backends that it passed on."""
    result = cli("audit", path, "--jobs", 1)
    assert result.status == 0, result.stdout + result.stderr
    return [
        {name for name, check in node.get("checks", {}).items() if check["status"] == "passed"}
        for node in result.results["audit"]["nodes"]
    ]


def test_a_buffer_may_be_longer_than_its_tensor(cli, tmp_path):
    file = ModelFile()
    inputs = [file.add_input([2, 3]), file.add_constant([1, 0])]
    file.model.buffers[1].data = np.append(file.model.buffers[1].data, np.full(7, 255, np.uint8))
    file.add_node("TRANSPOSE", inputs, file.add_tensor([3, 2]))
    assert "litert" in audit_passing_backends(cli, file.save_model(tmp_path))[0]


def test_pad_is_checked_on_the_kernel_sets_that_take_it(cli, tmp_path):
    file = ModelFile()
    for rank, dtype in ((2, "int32"), (6, "int32"), (2, "int64")):
        inputs = [file.add_input([2] * rank), file.add_constant([[0, 1]] * rank, dtype)]
        file.add_node("PAD", inputs, file.add_tensor([3] * rank))
    inputs = [file.add_input([2]), file.add_constant([[0, 1]]), file.add_constant([0], "float32")]
    file.add_node("PADV2", inputs, file.add_tensor([3]))
    built_in, delegate = {"litert", "litert-ref"}, {"litert-xnnpack"}
    expected = [built_in | delegate, delegate, built_in, built_in]
    assert audit_passing_backends(cli, file.save_model(tmp_path)) == expected


def test_a_float16_nearest_resize_is_checked(cli, tmp_path):
    file = ModelFile()
    inputs = [file.add_input([1, 3, 2, 2], "float16"), file.add_constant([5, 7])]
    output = file.add_tensor([1, 5, 7, 2], "float16")
    file.add_node("RESIZE_NEAREST_NEIGHBOR", inputs, output, "ResizeNearestNeighborOptions")
    assert audit_passing_backends(cli, file.save_model(tmp_path)) == [{"litert", "litert-ref"}]


def test_a_quantized_scatter_is_checked_only_at_zero_point_zero(cli, tmp_path):
    file = ModelFile()
    for zero_point in (0, 5):
        quantization = {"scale": 0.25, "zero_point": zero_point}
        updates = file.add_input([2], "int8", **quantization)
        inputs = [file.add_constant([[4], [1]]), updates, file.add_constant([6])]
        file.add_node("SCATTER_ND", inputs, file.add_tensor([6], "int8", **quantization))
    assert audit_passing_backends(cli, file.save_model(tmp_path)) == [
        {"litert", "litert-ref"},
        set(),
    ]
