"""What a user's function may return and do, and the finding that each misdeed gives."""

from user_kernels import (
    KERNEL_PREAMBLE,
    get_finding_kinds,
    get_only_finding,
    make_pad_source,
    run_repeat_command,
    write_kernels,
)

VALID_ONLY = {"validates": False}
KNOWN_HANG = """
format = 1
[[finding]]
id = "hangs"
backends = ["k.py"]
op = "pad"
kinds = ["hang"]
when = { rank = 3, dtype = "float32" }
explanation = "It sleeps."
witness = '''{"op": "pad", "attrs": {"low": [0, 0, 0], "high": [0, 0, 0], "interior": [0, 0, 0]},
"inputs": {"x": {"dtype": "float32", "shape": [1, 1, 1], "data": [1]},
           "padding_value": {"dtype": "float32", "shape": [], "data": [0]}}}'''
"""
FOREIGN = """
class Foreign:
    def __init__(self, array):
        self.array = array
    def __array__(self, dtype=None, copy=None):
        return self.array
class Capsule(Foreign):
    __array__ = property()
    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)
    def __dlpack_device__(self):
        return self.array.__dlpack_device__()
"""


def test_any_array_that_numpy_can_read_passes(cli, tmp_path):
    common_dtypes = {"dtype": ["float32", "int8", "uint64"]}
    files = {
        "lists.py": make_pad_source("return right().tolist()"),
        "fortran.py": make_pad_source("return right().copy(order='F')"),
        "strided.py": make_pad_source("return np.stack([right()] * 2, -1)[..., 0]"),
        "view.py": make_pad_source(
            "return x if not any([*low, *high, *interior]) and right().ndim \
            else right()"
        ),
        "scalar.py": make_pad_source("return right()[()]"),
        "swapped.py": make_pad_source(
            "return right().astype(x.dtype.newbyteorder())", limits=common_dtypes | VALID_ONLY
        ),
        "buffer.py": make_pad_source("return memoryview(right())", limits=common_dtypes),
        "foreign.py": FOREIGN + make_pad_source("return Foreign(right())"),
        "dlpack.py": FOREIGN + make_pad_source("return Capsule(right())", limits=common_dtypes),
        "inputs.py": make_pad_source("assert x.flags.c_contiguous and x.flags.aligned"),
    }
    result = cli("run", *write_kernels(tmp_path, files), "--cases", 200, "--jobs", 1)
    assert result.status == 0, result.stdout + result.stderr
    assert all(result.get_count("pad", name)["passed"] == 200 for name in files)


def test_each_misdeed_is_one_finding_that_its_command_repeats(cli, tmp_path):
    violations = {
        "none.py": ("return None", "error", "returned None"),
        "ragged.py": ("return [[1], [2, 3]]", "error", "cannot read the returned list"),
        "raises.py": ("x.missing", "error", "(raises.py, line 9)"),
        "refuses.py": ("if x.ndim == 2: raise ValueError('no')", "error", "refuses a valid case"),
        "mutates.py": ("y = right(); x[...] = value; return y", "mutates-input", "its input x"),
        "widens.py": ("return right().astype('complex128')", "dtype", "returns complex128"),
        "exits.py": ("sys.exit(0)", "crash", "exited with status 0"),
        "aborts.py": ("print('last words'); os.abort()", "crash", "SIGABRT"),
        "segfaults.py": ("if x.ndim == 3: ctypes.string_at(0)", "crash", "SIGSEGV"),
    }
    files = {
        name: make_pad_source(body, limits=VALID_ONLY) for name, (body, *_) in violations.items()
    }
    result = cli("run", *write_kernels(tmp_path, files), "--cases", 60, "--jobs", 1)
    assert result.status == 1
    assert get_finding_kinds(result, files) == {
        name: [kind] for name, (_, kind, _) in violations.items()
    }
    for name, (_, _, words) in violations.items():
        assert words in get_only_finding(result, name)["detail"]
    assert "its log ends: last words" in result.stdout
    shape = get_only_finding(result, "segfaults.py")["case"]["inputs"]["x"]["shape"]
    assert (len(shape), max(shape)) == (3, 1)
    for name in ("mutates.py", "segfaults.py"):
        again = run_repeat_command(cli, result, get_only_finding(result, name))
        assert get_finding_kinds(again, [name]) == get_finding_kinds(result, [name])


def test_a_kernel_that_always_dies_is_one_finding_and_few_restarts(cli, tmp_path):
    source = make_pad_source("os.abort()", limits=VALID_ONLY)
    result = cli("run", *write_kernels(tmp_path, {"k.py": source}), "--cases=400", "--jobs=1")
    assert get_finding_kinds(result, ["k.py"]) == {"k.py": ["crash"]}
    count = result.get_count("pad", "k.py")
    assert count["failed"] < 80
    assert count["failed"] + count["skipped"] == 400


def test_hangs_cost_few_timeouts_and_other_cases_still_run(cli, tmp_path):
    source = make_pad_source("if x.ndim == 3: time.sleep(999)", limits=VALID_ONLY)
    result = cli(
        "run", *write_kernels(tmp_path, {"k.py": source}), "--cases=400", "--jobs=1", "--timeout=1"
    )
    count = result.get_count("pad", "k.py")
    assert get_finding_kinds(result, ["k.py"]) == {"k.py": ["hang"]}
    assert count["failed"] < 20 <= count["skipped"] < 100 < count["passed"]
    assert len(get_only_finding(result, "k.py")["case"]["inputs"]["x"]["shape"]) == 3


def test_state_between_calls_is_reported_and_its_command_repeats_it(cli, tmp_path):
    source = make_pad_source("calls.append(1)\nif len(calls) % 20 == 0: return right()[None]")
    result = cli("run", *write_kernels(tmp_path, {"k.py": source}), "--cases", 100, "--jobs", 1)
    assert get_finding_kinds(result, ["k.py"]) == {"k.py": ["state"]}
    assert get_finding_kinds(
        run_repeat_command(cli, result, get_only_finding(result, "k.py")), ["k.py"]
    ) == {"k.py": ["state"]}


def test_out_buffers(cli, tmp_path):
    fill = "out[...] = right()\n"
    write_at_offset = "ctypes.memset(out.ctypes.data + {}, 0, 1)"
    unvalidated_prologue = (
        "low, high, interior = ([*a, 0][:x.ndim] for a in (low, high, interior))\n"
    )
    only_lengths = {"validates": ["entry_count"]}
    cases = {
        "right.py": (make_pad_source(fill + "return 0", out="out"), []),
        "optional.py": (make_pad_source("out.fill(0)\n" + fill, out="out=None"), []),
        "past.py": (
            make_pad_source(fill + write_at_offset.format("out.nbytes"), out="out"),
            ["overrun"],
        ),
        "before.py": (make_pad_source(fill + write_at_offset.format(-1), out="out"), ["overrun"]),
        "last.py": (make_pad_source("out.flat[:-1] = right().flat[:-1]", out="out"), ["unwritten"]),
        "zeros.py": (
            make_pad_source("np.copyto(out, right(), where=right() != 0)", out="out"),
            ["unwritten"],
        ),
        "input.py": (make_pad_source(fill + "x[...] = value", out="out"), ["mutates-input"]),
        "unchecked.py": (
            make_pad_source(
                "try: out[...] = right()\nexcept ValueError: "
                + write_at_offset.format(9)
                + "\nreturn",
                out="out",
                limits=only_lengths,
            ),
            ["accepts-invalid"],
        ),
        "lenient.py": (
            make_pad_source(
                unvalidated_prologue + "if out is not None: " + fill,
                out="out=None",
                limits=only_lengths,
            ),
            ["accepts-invalid"],
        ),
    }
    files = {name: source for name, (source, _) in cases.items()}
    result = cli("run", *write_kernels(tmp_path, files), "--cases", 250, "--jobs", 1)
    assert get_finding_kinds(result, files) == {
        name: expected for name, (_, expected) in cases.items()
    }
    assert "1 byte past the end of out" in get_only_finding(result, "past.py")["detail"]
    assert "1 byte before the start of out" in get_only_finding(result, "before.py")["detail"]
    assert get_finding_kinds(
        run_repeat_command(cli, result, get_only_finding(result, "last.py")), ["last.py"]
    )["last.py"]


def test_a_right_value_that_equals_a_poison_is_not_unwritten(cli, tmp_path):
    x = f'{{"dtype": "uint8", "shape": [256], "data": {list(range(256))}}}'
    case = f'{{"op": "broadcast_to", "inputs": {{"x": {x}}}, "attrs": {{"shape": [256]}}}}'
    (tmp_path / "case.json").write_text(case)
    source = KERNEL_PREAMBLE + "def broadcast_to(x, *, shape, out):\n    out[...] = x\n"
    result = cli("replay", "case.json", *write_kernels(tmp_path, {"k.py": source}))
    assert (result.status, result.get_count("broadcast_to", "k.py")["passed"]) == (0, 1)


def test_known_hangs_put_no_other_case_in_quarantine(cli, tmp_path):
    source = make_pad_source(
        "if x.ndim == 3 and x.dtype == np.float32: time.sleep(99)", limits=VALID_ONLY
    )
    (tmp_path / "known.toml").write_text(KNOWN_HANG)
    options = *write_kernels(tmp_path, {"k.py": source}), "--known=known.toml", "--timeout=1"
    result = cli("run", *options, "--cases=400", "--jobs=1")
    count = result.get_count("pad", "k.py")
    assert count["known"] > 3
    assert (result.status, count["known"] + count["passed"]) == (0, 400)
