"""What `conformance report` writes beside the page, baselines, and the table of upstream faults."""

import os
import shutil
from xml.etree import ElementTree

from paths import ROOT

from conformance.known import SHIPPED, load_known
from conformance.report.upstream import render_upstream_faults

QUICK = ("--cases", 60, "--jobs", 1)
OFFSET_KERNEL = """\
import reference_ops

def reverse(x, *, axes):
    result = reference_ops.reverse(x, axes=axes)
    return result.ravel() if {flattens} and x.ndim > 1 else result

def tile(x, *, multiples):
    result = reference_ops.tile(x, multiples=multiples)
    return result.astype("int8") if not {flattens} and x.dtype.kind == "u" else result

def resize_bilinear(x, **attrs):
    result = reference_ops.resize_bilinear(x, **attrs)
    return result + {offset} if x.dtype == "float32" else result
"""


def test_a_kernels_text_stays_text_and_saved_results_render_without_a_runtime(cli, tmp_path):
    shutil.copy(ROOT / "tests/report_kernels/assorted.py", tmp_path)
    result = cli(
        "run",
        "--impl",
        "assorted.py",
        "--backend",
        "litert",
        "--op",
        "dilate",
        "--cases",
        150,
        "--jobs",
        1,
    )
    [failure] = ElementTree.parse(result.out / "junit.xml").iter("failure")
    assert "no kernel </script></pre><img" in failure.text
    for script in (result.out / "repro").glob("*.py"):
        compile(script.read_bytes(), script, "exec")
        assert "\nraise SystemExit" not in script.read_text()

    again = cli(
        "report", "reports", "--out", "again", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    )
    imported = {line.rpartition("|")[2].strip() for line in again.stderr.splitlines()}
    assert again.status == 1 and "jinja2" in imported
    assert not imported & {"tensorflow", "jax", "jaxlib", "ai_edge_litert"}
    for model in (result.out / "repro").glob("*.tflite"):
        assert model.read_bytes() == (again.out / "repro" / model.name).read_bytes()
    assert sorted(os.listdir(again.out / "repro")) == sorted(os.listdir(result.out / "repro"))


def test_a_baseline_tells_new_fixed_unchanged_and_grown(cli, tmp_path):
    # A file name that starts like a built-in backend's is still a user's kernel.
    (tmp_path / "litert_old.py").write_text(OFFSET_KERNEL.format(flattens=True, offset=0.25))
    (tmp_path / "new.py").write_text(OFFSET_KERNEL.format(flattens=False, offset=4))
    for name, target in (("old", "litert_old.py"), ("new", "new.py")):
        cli("run", "--impl", target, "--out", name, *QUICK)
    output = cli("report", "new", "--baseline", "old").stdout
    assert "1 new, 1 fixed, 1 unchanged." in output
    assert "  new: tile-" in output and "  fixed: reverse-" in output
    assert "resize_bilinear on new.py, float32: the worst error grew" in output

    # A run that leaves an op out has not fixed it.
    cli("run", "--impl", "new.py", "--op", "tile", "--out", "part", *QUICK)
    assert (
        "0 fixed, 0 unchanged, 2 not rechecked" in cli("report", "part", "--baseline", "old").stdout
    )


def test_the_table_of_upstream_faults_is_current():
    regenerate_command = "python -m conformance.report.upstream > docs/upstream-faults.md"
    page = (ROOT / "docs/upstream-faults.md").read_text("utf-8")
    assert page == render_upstream_faults(load_known(SHIPPED)), regenerate_command
