"""The sampling plan, and the shapes and extremes that a prefix of a stream reaches."""

import math
from itertools import combinations, product
from random import Random

import numpy as np
import pytest

from conformance.core.case import MAX_ELEMENTS
from conformance.core.conditions import is_within_limits
from conformance.evaluation.case_stream import CaseStream
from conformance.generation.extremes import draw_out_of_range
from conformance.generation.sampler import Sampler
from conformance.generation.strata import CELLS, CROSSED_FACTORS, LEVELS, Stratum
from conformance.oracle import blocks


def draw_cases(op, count, seed=0, limits=None):
    return map(CaseStream(op, seed, limits or {}).get_case, range(count))


def get_cells(factor, block):
    return [Stratum("model", block * CELLS + i, "key").get_cell(factor) for i in range(CELLS)]


@pytest.mark.parametrize("factor", ["dtype", "an op's own feature"])
def test_a_block_has_each_cell_once_and_each_row_every_level(factor):
    cells = get_cells(factor, 2)
    assert sorted(cells) == list(range(CELLS))
    for start in range(0, CELLS, LEVELS):
        assert len({cell // LEVELS for cell in cells[start : start + LEVELS]}) == LEVELS


def test_a_block_has_every_pair_of_levels_of_any_two_crossed_factors():
    levels = [[cell // LEVELS for cell in get_cells(factor, 1)] for factor in CROSSED_FACTORS]
    for first, second in combinations(levels, 2):
        assert len(set(zip(first, second, strict=True))) == CELLS


def test_1000_cases_cross_element_sizes_with_rgb_and_with_channel_remainders():
    inputs = [prepared.case.inputs["x"] for prepared in draw_cases("reverse", 1000)]
    rows = [(x.itemsize, x.shape[-1]) for x in inputs if x.size >= 256]
    item_sizes = (1, 2, 4, 8)
    assert set(rows) >= set(product(item_sizes, [3]))
    remainders = {(item_size, length % 8) for item_size, length in rows if length >= 8}
    assert remainders >= set(product(item_sizes, (0, 1, 7)))


@pytest.mark.parametrize("op", ["reverse", "resize_nearest"])
def test_1000_cases_are_large_along_each_axis_and_reach_4_million_elements(op):
    shapes = [prepared.shape for prepared in draw_cases(op, 1000) if prepared.shape]
    large = [shape for shape in shapes if len(shape) == 4 and math.prod(shape) >= 2**15]
    assert {shape.index(max(shape)) for shape in large} == {0, 1, 2, 3}
    assert sum(math.prod(shape) % 2 for shape in large) >= 3
    assert 2**22 <= max(map(math.prod, shapes)) <= 6_000_000


def test_large_cases_stay_within_declared_limits():
    limits = {"rank": {"max": 3}, "longest_axis": {"max": 100}, "dtype": ["int8"]}
    drawn = [prepared.features for prepared in draw_cases("reverse", 500, limits=limits)]
    assert all(is_within_limits(limits, features) for features in drawn)
    assert sum(features["elements"] >= 2**15 for features in drawn) >= 3


@pytest.mark.slow
def test_indices_reach_the_limit_of_each_narrow_dtype():
    valid = (prepared for prepared in draw_cases("gather", 2000) if prepared.is_valid)
    indices = [prepared.case.inputs["indices"] for prepared in valid]
    assert len({each.dtype for each in indices}) == 8
    at_limit = {x.dtype.name for x in indices if x.size and x.max() == np.iinfo(x.dtype).max}
    assert at_limit >= {"int8", "uint8", "int16"}


@pytest.mark.slow
@pytest.mark.parametrize("op", ["gather", "gather_nd"])
def test_empty_inputs_with_long_axes_fit_in_a_case_file(op):
    empty = [prepared.case for prepared in draw_cases(op, 1500) if prepared.features["empty_input"]]
    assert any(max(x.shape, default=0) > 2**15 for case in empty for x in case.inputs.values())
    for case in empty:
        assert all(math.prod(n or 1 for n in x.shape) <= MAX_ELEMENTS for x in case.inputs.values())


def test_invalid_updates_can_lack_a_batch_axis_of_the_indices():
    inputs = (prepared.case.inputs.values() for prepared in draw_cases("scatter_nd", 600))
    assert any(updates.shape == indices.shape[:-2] != () for indices, updates in inputs)


@pytest.mark.parametrize("seed", range(5))
def test_100_scatters_have_int8_indices_into_a_longer_axis(seed):
    assert any(
        prepared.features.get("index_dtype") == "int8"
        and prepared.case.inputs["indices"].size
        and prepared.shape[0] > 128
        for prepared in draw_cases("scatter_nd", 100, seed)
    )


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.int64])
def test_out_of_range_values_are_adjacent_extreme_or_valid_once_truncated(dtype):
    random, limits = Random(0), np.iinfo(dtype)
    values = {draw_out_of_range(Sampler(random), 0, 4, dtype) for _ in range(400)}
    assert all(limits.min <= value <= limits.max and not 0 <= value <= 4 for value in values)
    assert {5, limits.max} <= values
    assert limits.bits == 8 or any(value % 2 ** (limits.bits // 2) in (1, 2, 3) for value in values)
    assert draw_out_of_range(Sampler(random), 0, 255, np.uint8) is None


@pytest.mark.parametrize("op", ["crop_and_resize", "resize_bilinear", "transform"])
def test_an_oracle_accepts_the_same_values_in_blocks(op, monkeypatch):
    cases = [p for p in draw_cases(op, 80) if p.is_valid and 40 < math.prod(p.shape) < 5000]
    assert len(cases) > 20
    for prepared in cases:
        output = prepared.reference_outcome.output
        shifted = np.roll(output, 1)
        expected = prepared.accepted.find_mismatches(shifted)
        with monkeypatch.context() as patch:
            patch.setattr(blocks, "MAX_BLOCK_ELEMENTS", output.size // 3)
            accepted = prepared.op.oracle(prepared.case, prepared.shape)
        assert not accepted.find_mismatches(output).any()
        np.testing.assert_array_equal(accepted.find_mismatches(shifted), expected)
