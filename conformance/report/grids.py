"""Tensors as small tables: a window around the first wrong element, whatever the rank."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

import numpy as np

from conformance.core.case import OUTPUT
from conformance.core.dtypes import is_inexact
from conformance.ops.image_features import is_image_op
from conformance.oracle.accepted import compare_bits
from conformance.oracle.comparison import format_accepted
from conformance.report.decoded_finding import DecodedFinding

Index = tuple[int, ...]
_MAX_ROWS, _MAX_COLUMNS, _MAX_PLANES, _MAX_CELLS = 8, 8, 4, 72
# Tags lie from here to twice this, so that no sum of tags is one and float32 holds them all.
_FIRST_TAG = 1 << 22


class Cell(NamedTuple):
    text: str
    # Such as "x[0, 1]".
    name: str
    wrong: bool
    # The tooltip's lines after the first.
    note: str
    # The name of the input element that belongs here.
    source: str


class Plane(NamedTuple):
    # Such as "[0, :, :, 2]".
    caption: str
    columns: range
    rows: list[tuple[int | None, list[Cell]]]


@dataclass
class Grid:
    title: str
    role: str
    layout: str = ""
    planes: list[Plane] = field(default_factory=list)
    remark: str = ""


def make_grids(decoded: DecodedFinding) -> list[Grid]:
    """The inputs, then the expected and the actual output."""
    return _GridBuilder(decoded).build_grids()


class _GridBuilder:
    def __init__(self, decoded: DecodedFinding) -> None:
        self._decoded, self._case = decoded, decoded.prepared.case
        self._wrong = wrong = decoded.wrong
        self._focus: Index | None = None
        if wrong is not None and wrong.any():
            self._focus = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
        self._tags = self._trace_sources()

    def build_grids(self) -> list[Grid]:
        decoded, finding = self._decoded, self._decoded.finding
        source = None if self._focus is None else self._find_source(self._focus)
        grids = [
            self._build_grid(
                name, "input", array, source[1] if source and source[0] == name else None
            )
            for name, array in self._case.inputs.items()
        ]
        if decoded.must_refuse:
            violation = (
                decoded.prepared.reference_outcome.message.partition(": ")[2]
                or "the input is invalid"
            )
            grids.append(Grid("expected", "expected", remark=f"A refusal: {violation}."))
        elif decoded.expected is not None:
            grids.append(self._build_grid("expected", "expected", decoded.expected, self._focus))
        if decoded.actual is not None:
            grids.append(self._build_grid("actual", "actual", decoded.actual, self._focus))
        else:
            message = finding.detail[:1].upper() + finding.detail[1:200]
            grids.append(Grid("actual", "actual", remark=message or "No output was kept."))
        return grids

    def _build_grid(self, title: str, role: str, array: np.ndarray, focus: Index | None) -> Grid:
        grid = Grid(title, role, f"{array.dtype} {list(array.shape)}")
        if quantization := self._case.quantization.get(title if role == "input" else OUTPUT):
            scale, zero_point = (
                np.array2string(np.array(each), threshold=4) for each in quantization
            )
            grid.layout += f", scale {scale}, zero point {zero_point}"
        if not array.size:
            grid.remark = "Empty: no elements."
            return grid
        grid.planes = list(self._iter_planes(grid, array, focus or (0,) * array.ndim))
        cells = sum(len(row) for plane in grid.planes for _, row in plane.rows)
        if cells < array.size:
            grid.remark = f"{cells} of {array.size:,} elements"
            grid.remark += ", around the first wrong one" if focus and role != "input" else ""
        return grid

    def _choose_axes(self, shape: Index) -> tuple[int | None, int | None]:
        """The axes of a table's rows and columns."""
        long_axes = [axis for axis, size in enumerate(shape) if size > 1]
        if len(shape) == 4 and not self._case.is_graph and is_image_op(self._decoded.prepared.op):
            image = (2, 3) if self._case.attrs.get("layout") == "NCHW" else (1, 2)
            if len(long_axes) > 2 or set(long_axes) <= set(image):
                return image
        rows, columns = [None, None, *long_axes][-2:]
        return rows, columns

    def _iter_planes(self, grid: Grid, array: np.ndarray, focus: Index) -> Iterator[Plane]:
        row_axis, column_axis = self._choose_axes(array.shape)
        rows, columns = (
            range(1) if axis is None else _get_window(focus[axis], array.shape[axis], max_length)
            for axis, max_length in ((row_axis, _MAX_ROWS), (column_axis, _MAX_COLUMNS))
        )
        others = [axis for axis in range(array.ndim) if axis not in (row_axis, column_axis)]
        sizes = [array.shape[axis] for axis in others]
        plane_indexes = range(1)
        if others:
            max_length = min(_MAX_PLANES, max(_MAX_CELLS // (len(rows) * len(columns)), 1))
            middle = int(np.ravel_multi_index([focus[axis] for axis in others], sizes))
            plane_indexes = _get_window(middle, int(np.prod(sizes)), max_length)
        for plane_index in plane_indexes:
            fixed = dict(zip(others, map(int, np.unravel_index(plane_index, sizes)), strict=True))
            table: dict[int, list[Cell]] = {row: [] for row in rows}
            for row, column in product(rows, columns):
                coordinates = {row_axis: row, column_axis: column} | fixed
                table[row].append(
                    self._build_cell(grid, array, tuple(coordinates[a] for a in range(array.ndim)))
                )
            caption = ", ".join(str(fixed.get(axis, ":")) for axis in range(array.ndim))
            yield Plane(
                f"[{caption}]" if others and column_axis is not None else "",
                range(0) if column_axis is None else columns,
                [(None if row_axis is None else row, cells) for row, cells in table.items()],
            )

    def _build_cell(self, grid: Grid, array: np.ndarray, index: Index) -> Cell:
        text, name = _format_value(array[index]), _format_element_name(grid.title, index)
        accepted = self._decoded.accepted
        if grid.role == "input" or accepted is None or accepted.shape != array.shape:
            return Cell(text, name, False, "", "")
        wrong = self._wrong is not None and bool(self._wrong[index])
        notes = [f"accepted: {format_accepted(accepted, index)}"]
        source = self._find_source(index)
        source_name = _format_element_name(*source) if source else ""
        if source:
            notes.append(f"should come from {source_name}")
            if (
                wrong
                and grid.role == "actual"
                and (match_name := self._find_unique_match(array[index]))
            ):
                notes.append(f"has the value of {match_name}")
        return Cell(text, name, wrong, "\n".join(notes), source_name)

    def _trace_sources(self) -> np.ndarray | None:
        """The op's output when each element of its data is replaced by a tag of its own."""
        prepared, expected = self._decoded.prepared, self._decoded.expected
        if expected is None or self._case.is_graph or not prepared.op.copies_values:
            return None
        inputs, start = dict(self._case.inputs), _FIRST_TAG
        for name in self._get_data_names():
            size = inputs[name].size
            inputs[name] = np.arange(start, start + size, dtype=np.int32).reshape(
                inputs[name].shape
            )
            start += size
        # An op that cannot move the tags simply shows no sources.
        with suppress(Exception), np.errstate(all="ignore"):
            tags = np.asarray(prepared.op.reference(*inputs.values(), **self._case.attrs))
            if start < 2 * _FIRST_TAG and tags.shape == expected.shape:
                return tags.astype(np.int64) - _FIRST_TAG
        return None

    def _get_data_names(self) -> list[str]:
        op, inputs = self._decoded.prepared.op, self._case.inputs
        data = op.get_data_name(self._case)
        if op.oracle:
            return [data]
        return [
            k for k, v in inputs.items() if v.dtype == inputs[data].dtype and "indices" not in k
        ]

    def _find_source(self, index: Index) -> tuple[str, Index] | None:
        if self._tags is None:
            return None
        tag = int(self._tags[index])
        for name in self._get_data_names():
            array = self._case.inputs[name]
            if 0 <= tag < array.size:
                return name, tuple(map(int, np.unravel_index(tag, array.shape)))
            tag -= array.size
        return None

    def _find_unique_match(self, value: np.generic) -> str | None:
        """The input element with this value, if there is just one."""
        match_names = [
            _format_element_name(name, index.tolist())
            for name in self._get_data_names()
            if (array := self._case.inputs[name]).dtype == value.dtype
            for index in np.argwhere(compare_bits(array, np.asarray(value)))[:2]
        ]
        return match_names[0] if len(match_names) == 1 else None


def _get_window(middle: int, size: int, max_length: int) -> range:
    start = max(min(middle - max_length // 2 + 1, size - max_length, middle), 0)
    return range(start, min(start + max_length, size))


def _format_element_name(tensor: str, index: Sequence[int]) -> str:
    return f"{tensor}{list(index)}" if index else tensor


def _format_value(value: np.generic) -> str:
    text = str(value).strip("()")
    return text.removesuffix(".0") if is_inexact(value.dtype) and text != "-0.0" else text
