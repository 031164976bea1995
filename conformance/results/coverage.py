"""Which feature values, and pairs of them, each backend really ran."""

from collections import Counter
from typing import Any

import numpy as np

from conformance.core.case import GRAPH
from conformance.graphs.composition import list_connectable_pairs
from conformance.graphs.support import GraphSupport
from conformance.results.schema import Coverage
from conformance.results.statistics import OpStatistics

_MAX_PAIR_HOLES = 40
_BUCKET_ENDS = (8, 64, 255, 4096, 65_536)


def format_feature_label(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return f"{name}={str(value).lower()}"
    if isinstance(value, str) or value <= (8 if name == "rank" else 4):
        return f"{name}={value}"
    start = 9 if name == "rank" else 5
    for end in _BUCKET_ENDS:
        if start <= value <= end:
            return f"{name}={start}-{end}"
        start = end + 1
    return f"{name}={start}+"


def _measure_graph_coverage(support: GraphSupport, chains: dict[str, int]) -> Coverage:
    pairs = {tuple(chain.split(">")): n for chain, n in chains.items() if chain.count(">") == 1}
    op_counts: Counter[str] = Counter()
    for pair, count in pairs.items():
        op_counts.update({f"op={name}": count for name in pair})
    missed = [pair for pair in list_connectable_pairs(support) if pair not in pairs]
    return Coverage(
        dict(sorted(op_counts.items())),
        [f"op={name}" for name in support if f"op={name}" not in op_counts],
        len(pairs),
        len(pairs) + len(missed),
        missed[:_MAX_PAIR_HOLES],
        len(chains) - len(pairs),
    )


def measure_coverage(op_statistics: OpStatistics) -> dict[str, Coverage]:
    """Per backend. What was drawn for any backend of the stream is what each could have run."""
    if op_statistics.stream.op == GRAPH:
        return {
            backend: _measure_graph_coverage(op_statistics.stream.graph_support, each.chains)
            for backend, each in op_statistics.by_backend.items()
            if each.chains
        }
    indexes = sorted(op_statistics.rows)
    labels: list[str] = []
    columns: list[np.ndarray] = []
    table = zip(*(op_statistics.rows[index] for index in indexes), strict=True)
    for name, values in zip(op_statistics.feature_names, table, strict=False):
        named = {value: format_feature_label(name, value) for value in sorted(set(values) - {None})}
        codes = {label: code for code, label in enumerate(dict.fromkeys(named.values()))}
        code_of = {value: codes[label] for value, label in named.items()} | {None: -1}
        column = np.fromiter(map(code_of.__getitem__, values), np.int16)
        labels += codes
        columns += [column == code for code in codes.values()]
    if not labels:
        return {}
    label_matrix = np.array(columns, np.float32).T
    drawn = np.triu(label_matrix.T @ label_matrix > 0, 1)
    coverage = {}
    for backend, backend_statistics in op_statistics.by_backend.items():
        failed = [failure.index for failure in backend_statistics.failures]
        ran = label_matrix[
            np.isin(
                indexes,
                backend_statistics.passed_indexes + backend_statistics.known_indexes + failed,
            )
        ]
        if not len(ran):
            continue
        pair_counts = ran.T @ ran
        counts = pair_counts.diagonal().astype(int)
        missed = drawn & (pair_counts == 0)
        missed_pairs = np.argwhere(missed & (counts > 0) & (counts > 0)[:, None])
        coverage[backend] = Coverage(
            {label: int(count) for label, count in zip(labels, counts, strict=True) if count},
            [label for label, count in zip(labels, counts, strict=True) if not count],
            int(drawn.sum() - missed.sum()),
            int(drawn.sum()),
            [(labels[a], labels[b]) for a, b in missed_pairs[:_MAX_PAIR_HOLES]],
        )
    return coverage
