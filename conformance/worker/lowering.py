"""The lowering registry of a backend, and the loop that lowers a case on every runtime."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib import import_module
from pkgutil import iter_modules
from typing import Any, TypeVar

import numpy as np

from conformance.core.case import LOWERING_CHOICES, Node
from conformance.core.conditions import Condition
from conformance.core.tensor import Quantization, TensorType
from conformance.worker.protocol import Request

Function = TypeVar("Function", bound=Callable[..., Any])


class Context:
    """The first argument of every lowering: the types of the current node, and the choices.

    Attributes:
        input_types: The type of each input of the node.
        input_values: Per input, its value if it is an input of the case, otherwise None.
        output_type: The inferred type of the node's output; None if the case is invalid.
        output_quantization: The output's quantization, which an invalid case can have too.
    """

    input_types: Sequence[TensorType] = ()
    input_values: Sequence[np.ndarray | None] = ()
    output_type: TensorType | None = None
    output_quantization: Quantization | None = None

    def __init__(self, choices: Mapping[str, str]) -> None:
        self._choices = choices

    def get_choice(self, name: str) -> str:
        """Return the value of the lowering choice `name`."""
        return self._choices.get(name, LOWERING_CHOICES[name][0])

    def lower_node(self, node: Node, lowering: Callable[..., Any], inputs: Sequence[Any]) -> Any:
        """Return the output of `node`, given its registered `lowering` and its input tensors."""
        return lowering(self, *inputs, **node.attrs)


class Lowerings:
    """The lowerings of one backend: per op, a function and its declared support.

    Args:
        unsupported: Per reason, the cases that the backend excludes for every op.
    """

    def __init__(self, unsupported: Mapping[str, Condition] | None = None) -> None:
        self.functions: dict[str, Callable[..., Any]] = {}
        self.support: dict[str, dict[str, Any]] = {}
        self._unsupported_in_every_op = unsupported or {}

    def add(
        self,
        op: str,
        *,
        validates: Sequence[str] = (),
        unsupported: Mapping[str, Condition] | None = None,
        composed: str = "",
        native: bool = True,
    ) -> Callable[[Function], Function]:
        """Return a decorator that registers `function(context, *inputs, **attrs)`.

        Args:
            op: The op's name.
            validates: The constraints whose violation the runtime's API can express.
            unsupported: Per reason, the cases that the runtime cannot run.
            composed: Which cases take several of the runtime's ops.
            native: False if all cases do.
        """

        def register_lowering(function: Function) -> Function:
            self.functions[op] = function
            self.support[op] = {
                "how": "native" if native else "composed",
                "composed": composed,
                "validates": list(validates),
                "unsupported": {**self._unsupported_in_every_op, **(unsupported or {})},
            }
            return function

        return register_lowering

    def lower_case(
        self,
        request: Request,
        fed_tensors: Iterable[Any],
        make_constant: Callable[[np.ndarray], Any],
    ) -> list[Any]:
        """Lower every node of a case, and return the runtime's tensor for each output.

        Args:
            request: The case and its inferred types.
            fed_tensors: The runtime's tensor for each of `case.fed_inputs`, in order.
            make_constant: Creates the runtime's tensor for each other input.
        """
        case = request.case
        tensors = dict(zip(case.fed_inputs, fed_tensors, strict=True))
        tensors |= {k: make_constant(x) for k, x in case.inputs.items() if k not in tensors}
        return self.lower_nodes(request, tensors, Context(case.lowering))

    def lower_nodes(
        self, request: Request, inputs: Mapping[str, Any], context: Context
    ) -> list[Any]:
        """Like `lower_case`, given the runtime's tensor for each input by name, and a context."""
        case, tensors = request.case, dict(inputs)
        types = case.input_types | dict(request.types)
        for node in case.nodes:
            context.input_types = [types[name] for name in node.inputs]
            context.input_values = [case.inputs.get(name) for name in node.inputs]
            context.output_type = types.get(node.output)
            context.output_quantization = case.quantization.get(node.output)
            arguments = [tensors[name] for name in node.inputs]
            tensors[node.output] = context.lower_node(node, self.functions[node.op], arguments)
        return [tensors[name] for name in case.outputs]


def import_modules(package: str, path: Iterable[str]) -> None:
    """Import each module of a package of lowerings, so that they register themselves."""
    for module in iter_modules(path):
        import_module(f"{package}.{module.name}")
