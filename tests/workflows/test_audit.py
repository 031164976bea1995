"""`conformance audit` from the outside, on written and on converted models."""

import subprocess
import sys
from xml.etree import ElementTree

import pytest
from paths import TESTS
from tflite_files import ModelFile, build_int8_resize

ONE_JOB = ("--jobs", "1")


@pytest.fixture(scope="session")
def converted(tmp_path_factory):
    directory = tmp_path_factory.mktemp("converted")
    script = TESTS / "convert_models.py"
    done = subprocess.run([sys.executable, script, directory], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return directory


def select_nodes(result, status):
    return [node for node in result.results["audit"]["nodes"] if node["status"] == status]


def select_unchecked_ops(result):
    return [node for node in select_nodes(result, "unchecked") if "op" in node]


def test_a_known_fault_affects_the_node_without_xnnpack(cli, tmp_path):
    name = "<script>alert(1)</script>\x1b[2J[red]"
    result = cli("audit", build_int8_resize(name, nodes=3).save_model(tmp_path), "--jobs", "2")
    assert (result.status, result.new_findings) == (1, [])
    affected = select_nodes(result, "affected")
    assert [(n["subgraph"], n["index"], n["tensor"]) for n in affected] == [
        (0, index, name) for index in range(3)
    ]
    checks = affected[0]["checks"]
    assert checks["litert-xnnpack"]["status"] == "passed"
    page = (result.out / "index.html").read_text()
    for backend in ("litert", "litert-ref"):
        check = checks[backend]
        # The last sample points drift by an eighth of a pixel, and neighbours differ by up to 255.
        assert check["status"] == "known" and 16 < check["error"] <= 33
        assert check["real_error"] == check["error"] / 2
        assert f'id="{check["finding"]}"' in page
        assert f"{backend}: off by up to {check['error']:.0f} steps" in result.stdout
    assert "subgraph 0, node 2" in page and "&lt;script&gt;alert(1)" in page
    assert (
        "<script>alert(1)" not in page and "\x1b" not in result.stdout and "[red]" in result.stdout
    )
    assert len(ElementTree.parse(result.out / "junit.xml").findall(".//failure")) == 3
    assert (result.out / "summary.md").read_text().count("### Affected") == 3
    again = cli("report", "reports", "--out", "again")
    assert again.status == 1 and again.results["audit"] == result.results["audit"]
    # The three nodes share the cases of one.
    assert result.get_count("resize_bilinear", "litert")["cases"] == 4


@pytest.mark.parametrize(
    "options", [("--backend", "litert-xnnpack"), ("--tolerance", "resize_bilinear:int8=33")]
)
def test_the_same_node_passes_on_xnnpack_or_within_a_budget(cli, tmp_path, options):
    result = cli("audit", build_int8_resize().save_model(tmp_path), *options, *ONE_JOB)
    assert (result.status, len(select_nodes(result, "passed"))) == (0, 1)


def test_a_users_kernel_is_blamed_only_at_the_node_that_it_gets_wrong(cli, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import numpy as np\n"
        "def reverse(x, *, axes):\n"
        "    return x.copy() if x.shape[-1] > 64 else np.flip(x, axes).copy()\n"
    )
    file = ModelFile()
    for width in (8, 100):
        x = file.add_input([3, width])
        file.add_node("REVERSE_V2", [x, file.add_constant([1])], file.add_tensor([3, width]))
    file.add_node("TILE", [x, file.add_constant([1, 2])], file.add_tensor([3, 200]))
    result = cli("audit", file.save_model(tmp_path), "--impl", "mine.py", *ONE_JOB)
    statuses = [node["status"] for node in result.results["audit"]["nodes"]]
    assert (result.status, statuses) == (1, ["passed", "affected", "unchecked"])
    ((backend, check),) = select_nodes(result, "affected")[0]["checks"].items()
    assert (backend, check["finding"]) == ("mine.py", result.new_findings[0]["id"])
    assert 1 < check["error"] <= 2


def test_exit_2_if_nothing_can_be_checked(cli, tmp_path):
    result = cli("audit", build_int8_resize().save_model(tmp_path), "--op", "pad")
    assert result.status == 2 and "nothing was checked" in result.stderr and "--op" in result.stderr
    assert len(select_nodes(result, "unchecked")) == 1


def test_a_truncated_file_gets_one_line(cli, tmp_path):
    (tmp_path / "cut.tflite").write_bytes(build_int8_resize().serialize_model()[:200])
    result = cli("audit", "cut.tflite")
    assert result.status == 2 and not result.out.exists()
    (line,) = result.stderr.splitlines()
    assert line.startswith("error: cut.tflite: the file is truncated")


def test_an_int8_keras_model_with_a_dynamic_batch(cli, converted):
    result = cli("audit", converted / "int8.tflite", *ONE_JOB)
    assert result.status == 1 and not select_unchecked_ops(result)
    assert [node["builtin"] for node in select_nodes(result, "affected")] == ["RESIZE_BILINEAR"]
    assert {"pad", "concat", "strided_slice"} <= {
        node["op"] for node in select_nodes(result, "passed")
    }
    assert "CONV_2D" in {node["builtin"] for node in select_nodes(result, "passed")}
    assert "SHAPE" in {node["builtin"] for node in select_nodes(result, "shape")}
    assert "(100.0%)" in result.stdout and result.results["audit"]["checked_pair_count"] > 3
    assert "batch 1 and 2" in result.stdout


def test_a_float_keras_model_with_open_sizes_needs_its_shape(cli, converted):
    model, backend = converted / "any_size.tflite", ("--backend", "litert", *ONE_JOB)
    result = cli("audit", model, *backend)
    reasons = {node["op"]: node["reason"] for node in select_unchecked_ops(result)}
    assert "--shape" in reasons["resize_bilinear"]
    result = cli("audit", model, "--shape", "1,12,20,3", *backend)
    assert result.status == 0 and not select_unchecked_ops(result)
    (resize,) = (node for node in select_nodes(result, "passed") if node["op"] == "resize_bilinear")
    assert resize["checks"]["litert"]["shapes"] == "float32 [1, 10, 18, 7] to [1, 30, 54, 7]"
    result = cli("audit", model, "--shape", "1,12,20,4")
    assert result.status == 2 and "is [-1, -1, -1, 3]" in result.stderr


def test_nodes_in_loops_branches_and_signatures_are_checked(cli, converted):
    result = cli("audit", converted / "flow.tflite", "--min-coverage", 0, *ONE_JOB)
    assert result.status == 0 and not select_unchecked_ops(result)
    subgraphs = {node["op"]: node["subgraph"] for node in select_nodes(result, "passed")}
    ops = "mirror_pad", "depth_to_space", "resize_bilinear", "gather_nd"
    assert len({subgraphs[op] for op in ops}) == len(ops)


def test_a_pair_of_nodes_shows_a_fault_of_the_delegates_fusion(cli, tmp_path):
    file = ModelFile()
    shape = [2, 2, 2]
    moved = file.add_node(
        "TRANSPOSE", [file.add_input(shape), file.add_constant([2, 0, 1])], file.add_tensor(shape)
    )
    file.add_node("BATCH_MATMUL", [moved, moved], file.add_tensor(shape), "BatchMatMulOptions")
    result = cli("audit", file.save_model(tmp_path), *ONE_JOB)
    (node,) = select_nodes(result, "affected")
    assert (result.status, node["builtin"], node["checks"]["litert"]["status"]) == (
        1,
        "BATCH_MATMUL",
        "passed",
    )
    assert "together with node 0 (TRANSPOSE)" in node["checks"]["litert-xnnpack"]["detail"]
