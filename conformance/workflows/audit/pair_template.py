"""Two connected nodes as a graph case, in which a delegate can fuse them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from conformance.core.case import OUTPUT, Case, Node
from conformance.core.tensor import Quantization
from conformance.workflows.audit.case_template import CaseTemplate

_INTERMEDIATE = "intermediate"


@dataclass(frozen=True)
class PairTemplate:
    """The output of `producer` is each input of `consumer` that `connected_inputs` names."""

    producer: CaseTemplate
    consumer: CaseTemplate
    connected_inputs: tuple[str, ...]

    @property
    def element_count(self) -> int:
        return max(self.producer.element_count, self.consumer.element_count)

    @property
    def key(self) -> str:
        return f"{self.producer.key}:{self.consumer.key}:{self.connected_inputs}"

    @cached_property
    def outline(self) -> Case:
        return self._join_cases(self.producer.outline, self.consumer.outline)

    def make_case(self, seed: int, variant: int) -> Case:
        """Return the graph with the data that `seed` and `variant` select."""
        has_other_inputs = self.consumer.open_inputs.keys() - set(self.connected_inputs)
        second = (
            self.consumer.make_case(seed, variant) if has_other_inputs else self.consumer.outline
        )
        return self._join_cases(self.producer.make_case(seed, variant), second)

    def _join_cases(self, first: Case, second: Case) -> Case:
        inputs: dict[str, np.ndarray] = {}
        quantization: dict[str, Quantization] = {}
        constants, nodes = set[str](), []
        parts = (
            ("first", self.producer, first, (), _INTERMEDIATE),
            ("second", self.consumer, second, self.connected_inputs, OUTPUT),
        )
        for prefix, template, case, connected, output in parts:
            names = {name: f"{prefix}_{name}" for name in case.inputs if name not in connected}
            inputs |= {names[name]: case.inputs[name] for name in names}
            constants |= {names[name] for name in names if name not in template.open_inputs}
            renamed = names | {OUTPUT: output}
            quantization |= {renamed[k]: v for k, v in case.quantization.items() if k in renamed}
            arguments = tuple(names.get(name, _INTERMEDIATE) for name in case.inputs)
            nodes.append(Node(case.op, arguments, case.attrs, output))
        lowering = {k: v for k, v in (first.lowering | second.lowering).items() if k != "operands"}
        return Case(
            inputs,
            tuple(nodes),
            (OUTPUT,),
            lowering,
            quantization,
            is_graph=True,
            constants=frozenset(constants),
        )


def make_pair_template(
    producer: CaseTemplate, consumer: CaseTemplate, connected_inputs: tuple[str, ...]
) -> PairTemplate | None:
    """Return the pair, or None if the consumer's case reads its input in another shape."""
    shapes = {consumer.outline.inputs[name].shape for name in connected_inputs}
    if shapes != {producer.result_shape}:
        return None
    return PairTemplate(producer, consumer, connected_inputs)
