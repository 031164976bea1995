"""Lays out a graph case in layers, from its inputs at the top to its outputs at the bottom."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from conformance.core.case import Case
from conformance.core.tensor import TensorType

BOX_WIDTH, BOX_HEIGHT = 156, 28
_COLUMN_PITCH, _ROW_PITCH = 186, 78
# The horizontal distance between the edges that enter one box.
_PORT_PITCH = 24

Point = tuple[float, float]


class Box(NamedTuple):
    """`role` is `input`, `constant`, `op`, `output` or `wrong`. `x` and `y` are the centre."""

    label: str
    role: str
    x: float
    y: float


class Edge(NamedTuple):
    """An SVG path, with the type of its tensor at `x` and `y`; "" if a sibling edge has it."""

    path: str
    label: str
    x: float
    y: float


@dataclass
class Diagram:
    width: int
    height: int
    boxes: list[Box]
    edges: list[Edge]


def build_diagram(case: Case, types: Mapping[str, TensorType], wrong_output: str | None) -> Diagram:
    """Lay out `case`.

    Args:
        case: A graph.
        types: The type of each node's output, where it is known.
        wrong_output: The name of the output to highlight.
    """
    types = case.input_types | dict(types)
    # A vertex is a tensor's producer, or the 1-tuple of an output's name.
    sources: dict[object, tuple[str, ...]] = {node.output: node.inputs for node in case.nodes}
    sources |= {(name,): (name,) for name in case.outputs}
    labels: dict[object, tuple[str, str]] = {
        **{name: (name, "constant" if name in case.constants else "input") for name in case.inputs},
        **{node.output: (node.op, "op") for node in case.nodes},
        **{(n,): (n, "wrong" if n == wrong_output else "output") for n in case.outputs},
    }
    depths = _assign_depths(case, sources)
    # An edge that skips layers passes through a slot of its own tensor in each.
    routes = [
        ([name, *((name, d) for d in range(depths[name] + 1, depths[target])), target], port)
        for target, names in sources.items()
        for port, name in enumerate(names)
    ]
    points, column_count = _position_vertices([route for route, _ in routes], depths)
    edges, labelled = [], set()
    for route, port in routes:
        centres = [points[vertex] for vertex in route]
        port_count = len(sources[route[-1]])
        offset = (port - (port_count - 1) / 2) * min(_PORT_PITCH, BOX_WIDTH / port_count)
        centres[-1] = centres[-1][0] + offset, centres[-1][1]
        tensor_type = None if route[0] in labelled else types.get(str(route[0]))
        labelled.add(route[0])
        label = f"{tensor_type.dtype}{list(tensor_type.shape)}" if tensor_type else ""
        edges.append(Edge(_format_path(centres), label, centres[0][0], centres[0][1] + BOX_HEIGHT))
    boxes = [Box(*labels[vertex], *points[vertex]) for vertex in labels if vertex in points]
    height = max(depths.values()) * _ROW_PITCH + BOX_HEIGHT + 4
    return Diagram(column_count * _COLUMN_PITCH, height, boxes, edges)


def _assign_depths(case: Case, sources: Mapping[object, tuple[str, ...]]) -> dict[object, int]:
    """The longest path from an input; each input sits just above its first consumer."""
    depths: dict[object, int] = dict.fromkeys(case.inputs, 0)
    for target, names in sources.items():
        depths[target] = 1 + max(depths[name] for name in names)
    for name in case.inputs:
        consumers = [depths[target] for target, names in sources.items() if name in names]
        depths[name] = min(consumers, default=1) - 1
    return depths


def _position_vertices(
    routes: list[list[object]], depths: Mapping[object, int]
) -> tuple[dict[object, Point], int]:
    """Centre each layer, ordered from the bottom up by the mean position of the successors."""
    layers: defaultdict[int, dict[object, list[object]]] = defaultdict(dict)
    for route in routes:
        for depth, vertex in enumerate(route, depths[route[0]]):
            successors = layers[depth].setdefault(vertex, [])
            successors += route[depth - depths[route[0]] + 1 :][:1]
    column_count = max(map(len, layers.values()))
    points: dict[object, Point] = {}
    for depth, layer in sorted(layers.items(), reverse=True):
        keys = {v: fmean([points[s][0] for s in after] or [0]) for v, after in layer.items()}
        for index, vertex in enumerate(sorted(layer, key=keys.__getitem__)):
            column = index + (column_count - len(layer) + 1) / 2
            points[vertex] = column * _COLUMN_PITCH, depth * _ROW_PITCH + BOX_HEIGHT / 2 + 2
    return points, column_count


def _format_path(centres: list[Point]) -> str:
    """Curves between the layers, and a straight line through each layer in between."""
    half = BOX_HEIGHT / 2
    path = f"M{centres[0][0]:g},{centres[0][1] + half:g}"
    for (x0, y0), (x1, y1) in pairwise(centres):
        middle = (y0 + y1) / 2 + half / 2
        path += f" V{y0 + half:g} C{x0:g},{middle:g} {x1:g},{middle:g} {x1:g},{y1 - half:g}"
    return path
