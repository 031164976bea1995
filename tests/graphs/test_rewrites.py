"""An entry that predicts a faulty rewrite excuses only the rewritten graph's outputs."""

import numpy as np
import pytest
from graph_documents import make_node, make_tensor, prepare_graph
from msgspec.structs import replace

from conformance.core.errors import ConformanceError
from conformance.core.outcome import Outcome
from conformance.evaluation.judge import judge_outcome
from conformance.evaluation.prepared_case import PreparedCase
from conformance.graphs.rewrites import FAULTY_REWRITES, apply_faulty_rewrite
from conformance.known import SHIPPED, load_known

ENTRIES = {entry.id: entry for entry in load_known(SHIPPED) if entry.pattern}


def is_excused(entry, values):
    prepared = PreparedCase(entry.witness_case)
    outcome = Outcome("ok", (np.array(values, np.float32),))
    return entry.matches_failure(prepared, outcome, judge_outcome(prepared, outcome))


@pytest.mark.parametrize(
    ("entry_id", "predicted", "other"),
    [
        ("converter-matmul-drops-activation", [[-5, -6]], [[-5, 0]]),
        ("converter-matmul-drops-clamp", [[-5, -6]], [[6, 6]]),
        ("xla-nested-dynamic-slice-clamp", [[[[4]]]], [[[[3]]]]),
        (
            "xnnpack-transposed-matmul-square",
            [[[26, 38], [38, 58]], [[40, 56], [56, 80]]],
            [[[10, 26], [26, 74]], [[20, 44], [44, 100]]],
        ),
        ("converter-drops-dynamic-tile", [[[-1, 0, 1], [2, 3, 4]]], [[[0, 0, 0], [0, 0, 0]]]),
        ("tf-xla-graph-dynamic-update-of-constant", [[7], [4]], [[7], [0]]),
        (
            "converter-transpose-swaps-operands",
            [[-2, 1], [-1, 2], [0, 3]],
            [[2, 1], [0, -1], [-2, -3]],
        ),
    ],
)
def test_only_the_predicted_output_is_excused(entry_id, predicted, other):
    assert is_excused(ENTRIES[entry_id], predicted)
    assert not is_excused(ENTRIES[entry_id], other)


def test_a_dilated_convolution_is_predicted_with_same_padding():
    prepared = prepare_graph(
        {
            "x": make_tensor([1, 1, 4, 1]),
            "w": make_tensor([1, 1, 2, 1], [10, 1], constant=True),
            "b": make_tensor([1], [0], constant=True),
        },
        make_node("s", "space_to_batch", "x", block_shape=[1, 2], paddings=[[0, 0], [2, 0]]),
        make_node("c", "conv2d", "s", "w", "b"),
        make_node("y", "batch_to_space", "c", block_shape=[1, 2], crops=[[0, 0], [0, 0]]),
    )
    (folded,) = apply_faulty_rewrite("folds_into_dilated_convolution", prepared.graph, [*"scy"])
    assert prepared.graph.tensors["y"].value.ravel().tolist() == [1, 2, 13, 24]
    assert folded.tensors["y"].value.ravel().tolist() == [2, 13, 24, 30]


@pytest.mark.parametrize("name", FAULTY_REWRITES)
def test_a_rewrite_takes_the_nodes_of_any_pattern(name):
    """`known add` tries every rewrite on a finding, and a user can name any."""
    rewritten = []
    for entry in ENTRIES.values():
        prepared = PreparedCase(entry.witness_case)
        rewritten += apply_faulty_rewrite(name, prepared.graph, entry.match_nodes(prepared))
    assert rewritten


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"predicts": "swap_operands"}, "swaps_operands"),
        ({"resembles": "swaps_operands"}, "use predicts"),
    ],
)
def test_an_unknown_rewrite_is_refused(fields, message):
    with pytest.raises(ConformanceError, match=message):
        replace(ENTRIES["converter-transpose-swaps-operands"], **fields).check_fields()
