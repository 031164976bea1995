"""Call sequences in a stream of cases."""

from collections import Counter

import numpy as np
import pytest

from conformance.core.conditions import is_within_limits
from conformance.evaluation.call_sequences import find_differences, get_sequence_case, locate_case
from conformance.evaluation.case_stream import CaseStream


def list_sequence_cases(stream, count):
    return {k: stream.get_case(k) for k in range(count) if locate_case(k).length > 1}


def test_near_copies_differ_in_each_kind_of_property():
    cases = list_sequence_cases(CaseStream("resize_bilinear", 0), 1500)
    kinds = Counter()
    for index in (index for index in cases if locate_case(index).position):
        previous, current = cases[index - 1], cases[index]
        differences = find_differences(previous.case, current.case)
        if not previous.is_valid and current.is_valid:
            kinds["after invalid"] += 1
        elif len(differences) == 1:
            kind, names = differences[0]
            kinds[names[0] if kind == "attribute" else kind] += 1
        else:
            kinds["several" if differences else "same"] += 1
    expected = {"values", "shape", "dtype", "quantization", "same", "after invalid"}
    assert expected | {"size", "align_corners", "half_pixel_centers"} <= kinds.keys()
    assert kinds["several"] < kinds.total() / 4


def test_case_does_not_depend_on_the_order_of_access():
    stream = CaseStream("pad", 3)
    forward = list_sequence_cases(stream, 60)
    for index in reversed(forward):
        get_sequence_case(CaseStream("pad", 4), index)
        assert stream.get_case(index).encoded_request == forward[index].encoded_request


@pytest.mark.parametrize("with_invalid", [False, True])
def test_near_copies_keep_to_the_limits(with_invalid):
    limits = {"dtype": "int8", "longest_axis": {"max": 9}, "align_corners": False}
    stream = CaseStream("resize_nearest", 0, limits, with_invalid, ("half_pixel_centers",))
    cases = list_sequence_cases(stream, 200).values()
    assert all(is_within_limits(limits, each.features) for each in cases)
    assert not any(each.case.attrs["half_pixel_centers"] for each in cases)
    assert all(each.is_valid for each in cases) is not with_invalid


def test_near_copies_change_only_the_tail_of_valid_indices():
    cases = list_sequence_cases(CaseStream("gather_nd", 0, with_invalid=False), 1500)
    tail_count = 0
    for index in (index for index in cases if locate_case(index).position):
        previous, current = cases[index - 1].case, cases[index].case
        assert cases[index].shape is not None
        if find_differences(previous, current) == [("values", ["indices"])]:
            first_change = np.flatnonzero(previous.inputs["indices"] != current.inputs["indices"])[
                0
            ]
            tail_count += first_change >= 16
    assert tail_count >= 3
