"""What the graph generator draws."""

import numpy as np
import pytest
from hypothesis import given, settings

from conformance import cases, judge, ops
from conformance.evaluation.case_format import decode_case, encode_case
from conformance.evaluation.case_stream import CaseStream
from conformance.evaluation.prepared_case import PreparedCase
from conformance.graphs.composition import find_supported_dtypes, list_connectable_pairs
from conformance.graphs.patterns import count_chains
from conformance.graphs.support import NodeSupport
from conformance.ops import get_op_names
from conformance.ops.spec import OpSpec

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def graphs():
    stream = CaseStream("graph", 0)
    return [stream.get_case(index) for index in range(400)]


def test_graphs_have_every_op_and_every_structure(graphs):
    documents = [each.case for each in graphs]
    assert {node.op for case in documents for node in case.nodes} == set(get_op_names())
    assert {len(case.nodes) for case in documents} == set(range(2, 9))
    assert any(len(case.outputs) > 1 for case in documents)
    assert any(case.quantization for case in documents)
    assert any(len({*node.inputs}) < len(node.inputs) for case in documents for node in case.nodes)
    for case in documents:
        assert {name for node in case.nodes for name in node.inputs}.isdisjoint(case.outputs)


def test_outputs_are_not_free_and_zeros_do_not_pass(graphs):
    accepted = [each for prepared in graphs for each in prepared.accepted_outputs]
    assert not any(each.free is not None and each.free.any() for each in accepted)
    zeros = [list(map(np.zeros_like, each.reference_outcome.outputs)) for each in graphs]
    rejected = [judge(each.case, output) for each, output in zip(graphs, zeros, strict=True)]
    assert sum(map(bool, rejected)) > 0.97 * len(graphs)


def test_a_graph_depends_only_on_its_index_and_survives_its_file(graphs):
    for index in (399, 7, 120):
        case = CaseStream("graph", 0).get_case(index).case
        assert encode_case(decode_case(encode_case(case))) == encode_case(graphs[index].case)


def test_one_pass_covers_every_pair_within_the_support():
    support = dict.fromkeys(("add", "transpose", "conv2d", "reduce", "relu"), NodeSupport())
    support["transpose"] = NodeSupport(excluded=[{"negative_axis": True}])
    support = find_supported_dtypes(support)
    pairs = list_connectable_pairs(support)
    stream = CaseStream("graph", 1, graph_support=support)
    drawn = [stream.get_case(index).case for index in range(2 * len(pairs))]
    chains = {chain for case in drawn for chain in count_chains(case) if chain.count(">") == 1}
    assert len(pairs) == 25
    assert chains == set(map(">".join, pairs))
    for node in (node for case in drawn for node in case.nodes):
        assert min(node.attrs.get("permutation") or [0]) >= 0


@settings(max_examples=15)
@given(cases("graph", limits={"dtype": "float32"}))
def test_hypothesis_draws_graphs_within_limits(case):
    prepared = PreparedCase(case)
    assert len(case.nodes) >= 2
    assert prepared.features["dtype"] == "float32"
    assert judge(case, prepared.reference_outcome.outputs) is None


def test_an_op_without_graph_code_is_drawn_for_the_type_of_its_input(monkeypatch):
    def generate_case(sampler):
        x = sampler.draw_data(sampler.draw_dtype(), sampler.draw_shape(sampler.draw_rank(1)))
        return sampler.build_case("negate", {"x": x})

    spec = OpSpec(
        name="negate",
        family="plugin",
        reference=lambda x: -x,
        infer_shape=lambda x: x.shape,
        generate=generate_case,
    )
    monkeypatch.setitem(ops._SPECS, "negate", spec)
    names = ("negate", "tanh", "transpose")
    support = find_supported_dtypes(dict.fromkeys(names, NodeSupport()))
    stream = CaseStream("graph", 0, graph_support=support)
    drawn = [stream.get_case(index) for index in range(0, 18, 2)]
    chains = {chain for each in drawn for chain in count_chains(each.case)}
    assert {"transpose>negate", "negate>negate", "negate>tanh"} <= chains
