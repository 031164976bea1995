"""What `--impl` may name, and the one line that says why a target does not start."""

import os

import pytest
from user_kernels import get_finding_kinds, make_pad_source, write_kernels

from conformance.backends.user.backend import make_user_backend
from conformance.config.settings import Settings
from conformance.core.errors import ConformanceError
from conformance.execution.session import Session

RESIZE = "def resize_nearest(x, *, size): ...\n"
# Per target: its source, if it exists, and what the message must hold.
BROKEN = {
    "syntax.py": ("x = 1\ndef pad(:\n", "SyntaxError: invalid syntax (syntax.py, line 2)"),
    "imports.py": ("\nimport missing_one\n", "No module named 'missing_one' (imports.py, line 2)"),
    "imports": (None, "No module named 'missing_one' (imports.py, line 2)"),
    "raises.py": ("import json\njson.loads('')\n", "(raises.py, line 2)"),
    "exits.py": ("import sys\nsys.exit(0)\n", "it exits when it is imported"),
    "dies.py": ("import os\nos.abort()\n", "died of SIGABRT"),
    "empty.py": ("tile = 8\npad = None\n", "it defines no op; name a function one of"),
    "typo.py": ("def resize_bilnear(x): ...\n", "did you mean resize_bilinear for the function"),
    "prefix.py": ("def my_fast_pad_v2(x): ...\n", "did you mean pad for the function"),
    "sintax.py": (None, "there is no file sintax.py; did you mean syntax.py?"),
    "sintax": (None, "there is no module sintax; did you mean syntax?"),
    "kernel.c": ("int main() {}\n", "it is not a Python file"),
    "dropped.py": (RESIZE + "LIMITS = {'pad': {}}", "LIMITS declares pad, but there is no func"),
    "op.py": (RESIZE + "LIMITS = {'padd': {}}", "unknown op 'padd'; did you mean pad?"),
    "flat.py": (RESIZE + "LIMITS = ['int8']", "LIMITS must be a dict"),
    "feature.py": (make_pad_source(limits={"dtypes": "int8"}), "did you mean dtype?"),
    "validate.py": (make_pad_source(limits={"validate": False}), "did you mean validates?"),
    "label.py": (make_pad_source(limits={"validates": ["negativ_size"]}), "mean negative_size?"),
    "dtype.py": (make_pad_source(limits={"dtype": "itn8"}), "did you mean int8?"),
    "type.py": (make_pad_source(limits={"rank": "4"}), "rank takes int values"),
    "fraction.py": (make_pad_source(limits={"rank": {"max": 2.5}}), "2.5 is not"),
    "order.py": (make_pad_source(limits={"rank": {"min": 4, "max": 2}}), "min is above max"),
    "mode.py": (
        RESIZE + "LIMITS = {'resize_nearest': {'layout': ['NHWC', 'CHW']}}",
        "unknown layout 'CHW'",
    ),
    "keyword.py": (
        RESIZE + "LIMITS = {'resize_nearest': {'align_corners': [False, True]}}",
        "they need the keyword align_corners",
    ),
}


@pytest.fixture(scope="module")
def broken(tmp_path_factory):
    directory = tmp_path_factory.mktemp("broken")
    write_kernels(directory, {name: source for name, (source, _) in BROKEN.items() if source})
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        yield


@pytest.mark.slow
@pytest.mark.parametrize("target", BROKEN)
def test_a_broken_target_is_explained(broken, target):
    session = Session([make_user_backend(target)], Settings(shipped_known=False))
    with pytest.raises(ConformanceError) as raised, session:
        _ = session.workers[target].handshake
    assert str(raised.value).startswith(target)
    assert BROKEN[target][1] in str(raised.value)


def test_the_command_exits_2_with_one_line(cli, tmp_path):
    result = cli("run", *write_kernels(tmp_path, {"syntax.py": BROKEN["syntax.py"][0]}))
    assert (result.status, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert "line 2" in result.stderr


def test_targets_as_users_have_them(cli, tmp_path):
    right = make_pad_source()
    write_kernels(
        tmp_path,
        {
            "near/helper.py": right,
            "package/__init__.py": "from .core import pad\n",
            "package/core.py": right,
        },
    )
    files = {
        "impl.py": right,
        "odd/numpy.py": right,
        "odd/random.py": right,
        "odd/conformance.py": right,
        "with space/my-ops.v2.py": right,
        "windows.py": "\ufeff" + right.replace("\n", "\r\n"),
        "near/ops.py": "from helper import pad\n",
        "package/relative.py": "from .core import pad\n",
        "helpers.py": "from numpy import tile, transpose, concat\nreverse = True\n" + right,
        "pickles.py": "import dataclasses, pickle\n@dataclasses.dataclass\nclass A:\n  a: 'int'\n"
        + make_pad_source("pickle.dumps(A(1))"),
        "script.py": "import argparse\nargparse.ArgumentParser().parse_args()\n" + right,
        "noisy.py": "print('{}')\n"
        + make_pad_source("print(x); os.write(1, b'{'); sys.stdin.read()"),
    }
    others = ["impl", "package", "package/", "package.relative", "package/__init__.py"]
    options = [*write_kernels(tmp_path, files), *(f"--impl={target}" for target in others)]
    result = cli("run", *options, "--cases", 20, "--jobs", 1)
    assert result.status == 0, result.stdout + result.stderr
    counts = result.results["counts"]
    assert [(count["op"], count["passed"]) for count in counts] == [("pad", 20)] * len(counts)
    assert len(counts) == len(files) + len(others) + 1


def test_no_runtime_is_imported_and_an_edit_is_always_seen(cli, tmp_path):
    check = "assert not {'tensorflow', 'jax', 'ai_edge_litert'} & set(sys.modules)\n"
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    environment["PYTHONPYCACHEPREFIX"] = str(tmp_path / "cache")
    for number, expected in ((0, []), (1, ["error"])):
        options = write_kernels(tmp_path, {"k.py": make_pad_source(f"{check}assert not {number}")})
        os.utime(tmp_path / "k.py", (1e9, 1e9))
        result = cli("run", *options, "--cases", 3, env=environment)
        assert get_finding_kinds(result, ["k.py"]) == {"k.py": expected}


def test_imports_and_helpers_named_like_ops_are_not_kernels(cli, tmp_path):
    helpers = "from functools import reduce\nfrom math import exp\ndef quantize(x, scale): ...\n"
    source = make_pad_source("quantize(x, 2)") + helpers
    result = cli(
        "run", *write_kernels(tmp_path, {"kernels.py": source}), "--cases", 20, "--jobs", 1
    )
    assert (result.status, {count["op"] for count in result.results["counts"]}) == (0, {"pad"})
