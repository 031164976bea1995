"""Users' own known findings."""

import json

import pytest
from user_kernels import SMALL_CASES, make_pad_source, write_kernels

from conformance.core.errors import ConformanceError
from conformance.known import read_known

OFF_BY_ONE = "if x.dtype == np.int16: return right() ^ np.int16(1)\n"
SECOND_FAULT = "if x.dtype == np.int16 and x.ndim == 2: return right() ^ np.int16(64)\n"


def test_an_added_entry_holds_on_other_seeds_and_hides_no_second_fault(cli, tmp_path):
    run = (
        "run",
        *write_kernels(tmp_path, {"k.py": make_pad_source(OFF_BY_ONE, limits=SMALL_CASES)}),
        "--cases",
        700,
    )
    (finding,) = cli(*run).new_findings
    assert cli("known", "add", finding["id"], "--cases", 1500).status == 0
    (entry,) = read_known(tmp_path / "known.toml")
    assert (entry.when, entry.max_error) == ({"dtype": "int16"}, 1)
    assert cli(*run, "--known", "known.toml", "--seed", 9).status == 0

    write_kernels(
        tmp_path, {"k.py": make_pad_source(SECOND_FAULT + OFF_BY_ONE, limits=SMALL_CASES)}
    )
    (second,) = cli(*run, "--known", "known.toml").new_findings
    assert len(second["case"]["inputs"]["x"]["shape"]) == 2

    write_kernels(tmp_path, {"k.py": make_pad_source(limits=SMALL_CASES)})
    fixed_result = cli(*run, "--known", "known.toml")
    assert [fixed["id"] for fixed in fixed_result.results["fixed"]] == [entry.id]


def test_a_known_hang_costs_only_its_own_timeout(cli, tmp_path):
    hangs = "if x.dtype == np.int16: import time; time.sleep(1000)\n"
    run = ("run", *write_kernels(tmp_path, {"k.py": make_pad_source(hangs)}), "--cases", 200)
    x, value = ({"dtype": "int16", "shape": shape, "data": [1]} for shape in ([1], []))
    attrs = {"low": [0], "high": [0], "interior": [0]}
    witness = json.dumps({"op": "pad", "inputs": {"x": x, "padding_value": value}, "attrs": attrs})
    (tmp_path / "known.toml").write_text(
        "format = 1\n[[finding]]\nid = 'stuck'\nbackends = ['k.py']\nop = 'pad'\nkinds = ['hang']\n"
        "when = {dtype = 'int16', invalid = {not = []}}\ntimeout = 0.05\n"
        f"explanation = 'It never ends.'\nwitness = '{witness}'\n"
    )
    result = cli(*run, "--known", "known.toml", "--timeout", 2000)
    assert (result.status, result.get_count("pad", "k.py")["known"] > 5) == (0, True)


ENTRY = """\
format = 1
[[finding]]
id = "mine"
backends = ["litert"]
op = "tile"
kinds = ["values"]
when = { dtype = "int8" }
max_error = 1
explanation = "Off by one."
witness = '''{"op": "tile", "attrs": {"multiples": [2]},
              "inputs": {"x": {"dtype": "int8", "shape": [1], "data": [1]}}}'''
"""


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("max_error = 1\n", "", "kind values needs one of"),
        ("{ dtype =", "{ dtyp =", "did you mean dtype?"),
        ('{ dtype = "int8" }', "{}", "at least one feature"),
        ('{ dtype = "int8" }', '{ dtype = "int16" }', "its witness is not a case"),
        ('["litert"]', '["impl"]', "cannot be a known finding"),
        ("format = 1", "format = 2", "upgrade op-conformance"),
    ],
)
def test_an_entry_that_is_wide_or_wrong_is_refused(tmp_path, old, new, cause):
    (tmp_path / "known.toml").write_text(ENTRY.replace(old, new))
    with pytest.raises(ConformanceError) as refusal:
        read_known(tmp_path / "known.toml")
    assert cause in str(refusal.value)


# Its fault depends on the data alone, so that only pins describe it.
SLOW_BACKEND = """
import zlib
import numpy as np
from conformance import Runtime, register_backend

def run_case(case):
    x = case.inputs["x"]
    output = np.flip(x, case.attrs["axes"])
    return [np.ones_like(output) if zlib.crc32(x.tobytes()) % 8 == 0 else output]

def start_runtime():
    ops = {"reverse": {"validates": False}}
    return Runtime("1", ops, lambda batch: [run_case(r.case) for r in batch], bool, graphs=False)

register_backend("slow", start_runtime, about="A slow backend", quota=100, compiles=True)
"""


@pytest.mark.slow
def test_pins_cover_the_cases_that_a_slow_backend_selects(cli, tmp_path):
    (tmp_path / "plugin.py").write_text(SLOW_BACKEND)
    run = ("run", "--plugin", "plugin.py", "--backend", "slow", "--op", "reverse")
    findings = cli(*run).new_findings
    assert findings
    for finding in findings:
        assert cli("known", "add", finding["id"], "--plugin", "plugin.py").status == 0
    assert all(entry.pinned for entry in read_known(tmp_path / "known.toml"))
    assert cli(*run, "--known", "known.toml").status == 0
