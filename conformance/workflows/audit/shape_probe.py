"""A child process that runs a model once, and prints the shape of each tensor as JSON."""

import json
import resource
import sys
from contextlib import suppress
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

# Weights do not count, since they are mapped from the file.
_MAX_MEMORY = 4 << 30


def _run_subgraph(interpreter: Any, signature: str | None, shapes: dict[str, Any]) -> None:
    # Ones make an index, a size and a trip count that most models can take.
    if signature is not None:
        runner = interpreter.get_signature_runner(signature)
        details = runner.get_input_details()
        runner(**{name: np.ones(shape, details[name]["dtype"]) for name, shape in shapes.items()})
        return
    for index, shape in shapes.items():
        interpreter.resize_tensor_input(int(index), shape)
    interpreter.allocate_tensors()
    for detail in interpreter.get_input_details():
        interpreter.set_tensor(detail["index"], np.ones(detail["shape"], detail["dtype"]))
    interpreter.invoke()


def main() -> None:
    request = json.load(sys.stdin)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_DATA, (_MAX_MEMORY, _MAX_MEMORY))
    interpreter = Interpreter(
        request["path"],
        # A delegate would leave the shapes of its inner tensors unset.
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    )
    for entry in request["entries"]:
        _run_subgraph(interpreter, *entry)
    shapes = [
        {
            each["index"]: each["shape"].tolist()
            for each in interpreter.get_tensor_details(subgraph_index)
        }
        for subgraph_index in range(interpreter.num_subgraphs())
    ]
    print(f"\n{json.dumps(shapes)}")


if __name__ == "__main__":
    main()
