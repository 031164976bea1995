"""Case files: what survives a round trip, and what is refused."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conformance import cases
from conformance.core.errors import ConformanceError
from conformance.core.json_values import encode_value
from conformance.evaluation.case_files import format_json_line, read_cases
from conformance.evaluation.case_format import decode_case, encode_case
from conformance.evaluation.prepared_case import PreparedCase
from conformance.ops import get_op_names
from conformance.oracle.accepted import compare_bits


def parse_like_javascript(line):
    def parse_as_double(digits):
        return int(float(digits))

    return json.loads(line, parse_int=parse_as_double, parse_constant=pytest.fail)


@pytest.mark.slow
@settings(max_examples=100)
@given(st.sampled_from(get_op_names()).flatmap(lambda op: cases(op, invalid=True)))
def test_every_value_survives_strict_json(case):
    again = decode_case(parse_like_javascript(format_json_line(encode_case(case))))
    assert PreparedCase(again).features == PreparedCase(case).features
    assert encode_value(list(again.attrs.values())) == encode_value(list(case.attrs.values()))
    assert again.quantization == case.quantization
    for before, after in zip(case.inputs.values(), again.inputs.values(), strict=True):
        assert (after.dtype, after.shape) == (before.dtype, before.shape)
        assert compare_bits(after, before).all()


VALID_LINE = (
    '{"op":"tile","inputs":{"x":{"dtype":"int8","shape":[2],"data":[1,2]}},'
    '"attrs":{"multiples":[3]}}'
)


@pytest.mark.parametrize(
    "text",
    [
        f"{VALID_LINE}\n{VALID_LINE}",
        f"\ufeff{VALID_LINE}\r\n\r\n{VALID_LINE}\r\n",
        json.dumps([json.loads(VALID_LINE)] * 2, indent=2),
    ],
)
def test_a_file_holds_a_list_or_a_case_per_line(tmp_path, text):
    (tmp_path / "cases.json").write_bytes(text.encode())
    assert [format_json_line(encode_case(c)) for c in read_cases(tmp_path / "cases.json")] == [
        VALID_LINE
    ] * 2


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"tile"', '"tiel"', "did you mean tile?"),
        ("[1,2]", "[1,2,]", "malformed JSON"),
        ("[1,2]", "[1]", "needs 2 values"),
        ("[1,2]", "[1,200]", "does not fit int8"),
        ("[1,2]", "[1,2.5]", "does not fit int8"),
        ('"int8"', '"int7"', "unknown dtype"),
        ('"shape":[2]', '"shape":[100000,100000]', "the limit is 33,554,432 elements"),
        ('"shape":[2]', f'"shape":{[1] * 33}', "the limit is 32"),
        ("[3]", "[2000000000]", "the output has shape"),
        ('"multiples"', '"multiple"', "did you mean multiples?"),
        ('"attrs"', '"op":"pad","attrs"', "given twice"),
    ],
)
def test_a_bad_case_is_named_by_file_line_and_cause(tmp_path, old, new, cause):
    path = tmp_path / "cases.jsonl"
    path.write_text(f"{VALID_LINE}\n{VALID_LINE.replace(old, new)}\n")
    with pytest.raises(ConformanceError) as refusal:
        read_cases(path)
    assert str(refusal.value).startswith(f"{path}:2: ")
    assert cause in str(refusal.value)


def test_a_file_past_the_limit_gets_one_line_and_exit_2(cli, tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(1 << 30)
    result = cli("replay", "huge.json")
    (line,) = result.stderr.splitlines()
    assert result.status == 2
    assert "huge.json" in line
    assert "64 MiB" in line
