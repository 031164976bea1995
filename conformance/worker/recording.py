"""Records the calls that lowerings make to a runtime, as Python source for a reproducer script.

The lowerings are imported a second time, with a `Proxy` in place of each module of the runtime.
A proxy forwards every operation to the real object and carries the expression that produced it.
The caller supplies abstract tensors, so no kernel runs and a case that crashes is recorded too.
"""

import builtins
import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from importlib.util import find_spec, module_from_spec
from pkgutil import iter_modules
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from conformance.core.literals import format_literal, get_variable_names, indent_lines
from conformance.worker.lowering import Context
from conformance.worker.protocol import Request

_LITERAL_TYPES = (type(None), int, float, str, np.ndarray, np.generic, np.dtype)


class Proxy:
    """An object of the runtime, and the Python expression that evaluates to it."""

    # Makes NumPy defer to the reflected operators.
    __array_ufunc__ = None

    def __init__(self, recorder: "Recorder", value: Any, source: str) -> None:
        self._recorder, self._value, self._source = recorder, value, source

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self._recorder.wrap_value(getattr(self._value, name), f"{self._source}.{name}")

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        template = f"{{}}({', '.join(['{}'] * len(arguments) + [k + '={}' for k in keywords])})"

        def call_function(function: Any, *values: Any) -> Any:
            named = dict(zip(keywords, values[len(arguments) :], strict=True))
            return function(*values[: len(arguments)], **named)

        return self._recorder.record_call(
            call_function, template, self, *arguments, *keywords.values()
        )

    def __getitem__(self, key: Any) -> Any:
        return self._recorder.record_call(operator.getitem, "{}[{}]", self, key)

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __len__(self) -> int:
        return len(self._value)

    def __bool__(self) -> bool:
        return bool(self._value)

    def __hash__(self) -> int:
        return hash(self._value)


def _define_operator(name: str, template: str) -> None:
    function = getattr(operator, f"__{name}__")

    def apply_forward(self: Proxy, *others: Any) -> Any:
        return self._recorder.record_call(function, template, self, *others)

    def apply_reflected(self: Proxy, other: Any) -> Any:
        return self._recorder.record_call(function, template, other, self)

    setattr(Proxy, f"__{name}__", apply_forward)
    setattr(Proxy, f"__r{name}__", apply_reflected)


for _name, _symbol in {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "truediv": "/",
    "floordiv": "//",
    "mod": "%",
    "pow": "**",
    "matmul": "@",
    "and": "&",
    "or": "|",
    "xor": "^",
    "eq": "==",
    "ne": "!=",
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
}.items():
    _define_operator(_name, f"{{}} {_symbol} {{}}")
for _name, _template in {"neg": "-{}", "invert": "~{}", "abs": "abs({})"}.items():
    _define_operator(_name, _template)


class _RecordedError(Exception):
    """The runtime raised an exception in the last recorded statement."""


class Recorder:
    """Records one case.

    Args:
        runtime: The name of the runtime's top-level package.
        aliases: The conventional name of some of its modules, such as `{"jax.numpy": "jnp"}`.
    """

    def __init__(self, runtime: str, aliases: Mapping[str, str]) -> None:
        self._runtime, self._aliases = runtime, aliases
        # The import statement that binds each global name.
        self._imports = {runtime: f"import {runtime}", "partial": "from functools import partial"}
        self._imports |= {name: f"import {path} as {name}" for path, name in aliases.items()}
        self._modules: dict[str, ModuleType] = {}
        self._statements: list[str] = []
        self._variable_count = 0

    def import_lowerings(self, name: str) -> Any:
        """Return a copy of the module `name` whose lowerings call the runtime through proxies."""
        if name not in self._modules:
            spec: Any = find_spec(name)
            module = self._modules[name] = module_from_spec(spec)
            vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import_module}
            spec.loader.exec_module(module)
            for child in iter_modules(spec.submodule_search_locations or []):
                self.import_lowerings(f"{name}.{child.name}")
        return self._modules[name]

    def _import_module(
        self, name: str, scope: Any, local_scope: Any, members: Any, level: int
    ) -> Any:
        if "lowerings" in name.split("."):
            return self.import_lowerings(name)
        module = builtins.__import__(name, scope, local_scope, members, level)
        if name.partition(".")[0] != self._runtime:
            return module
        if not members:
            return self.wrap_value(module, self._runtime)
        self._imports |= {member: f"from {name} import {member}" for member in members}
        return SimpleNamespace(
            **{each: self.wrap_value(getattr(module, each), each) for each in members}
        )

    def record_case(
        self, request: Request, lowerings: Any, tensors: Mapping[str, Any], constant_format: str
    ) -> list[str]:
        """Return the body of a function that computes the output, or a graph's list of outputs.

        If the runtime refuses a call, the body ends with that call.

        Args:
            request: The case.
            lowerings: A `Lowerings` from `import_lowerings`.
            tensors: An abstract tensor of the runtime for each input, by name.
            constant_format: Converts the NumPy array `{}` to a tensor, for inputs that are not fed.
        """
        case, inputs = request.case, {}
        for name, variable in get_variable_names(case).items():
            source = variable if name in case.fed_inputs else constant_format.format(variable)
            inputs[name] = Proxy(self, tensors[name], source)
        try:
            outputs = lowerings.lower_nodes(request, inputs, Context(case.lowering))
        except _RecordedError:
            return self._finish_body(f"t{self._variable_count}")
        return self._finish_body(self._format_operand(outputs if case.is_graph else outputs[0]))

    def format_imports(self, lines: Sequence[str]) -> list[str]:
        """Return the import statements for the names that `lines` use."""
        names = set(re.findall(r"(?<![\w.])\w+(?=[.(,)])", "\n".join(lines)))
        statements = {self._imports[name] for name in names & self._imports.keys()}
        return sorted(statements, key=lambda statement: (statement.startswith("from"), statement))

    def wrap_value(self, value: Any, source: str) -> Any:
        """Return `value` if it can be written as a literal, and otherwise a proxy for it."""
        if type(value) in (list, tuple):
            return type(value)(
                self.wrap_value(item, f"{source}[{i}]") for i, item in enumerate(value)
            )
        if isinstance(value, _LITERAL_TYPES) or _is_scalar_type(value):
            return value
        return Proxy(self, value, self._aliases.get(source, source))

    def record_call(self, function: Callable[..., Any], template: str, *operands: Any) -> Any:
        """Call `function` on `operands`; `template` formats that call from their expressions."""
        values, sources = zip(*map(self._unwrap_operand, operands), strict=True)
        source = template.format(*sources)
        try:
            result = function(*values)
        except _RecordedError:
            raise
        except Exception as error:
            self._assign_variable(source)
            raise _RecordedError from error
        # Tensors that are made from literals alone stay inline.
        if _contains_tensor(result) and _contains_tensor(
            [getattr(values[0], "__self__", 0), values]
        ):
            source = self._assign_variable(source)
        return self.wrap_value(result, source)

    def _assign_variable(self, source: str) -> str:
        self._variable_count += 1
        self._statements.append(f"t{self._variable_count} = {source}")
        return f"t{self._variable_count}"

    def _finish_body(self, result: str) -> list[str]:
        statements = self._statements
        if statements and statements[-1].startswith(f"{result} = "):
            result = statements.pop().removeprefix(f"{result} = ")
        return [*statements, f"return {result}"]

    def _format_operand(self, operand: Any) -> str:
        return self._unwrap_operand(operand)[1]

    def _unwrap_operand(self, operand: Any) -> tuple[Any, str]:
        """Return the runtime's value for `operand`, and its expression."""
        if isinstance(operand, Proxy):
            return operand._value, operand._source
        if type(operand) in (list, tuple):
            pairs = list(map(self._unwrap_operand, operand))
            items = ", ".join(source for _, source in pairs)
            source = (
                f"[{items}]" if type(operand) is list else f"({items}{',' * (len(pairs) == 1)})"
            )
            return type(operand)(value for value, _ in pairs), source
        if isinstance(operand, partial):
            bound = Proxy(self, partial, "partial")(operand.func, *operand.args, **operand.keywords)
            return self._unwrap_operand(bound)
        if isinstance(operand, FunctionType):
            return self._unwrap_callback(operand)
        return operand, format_literal(operand)

    def _unwrap_callback(self, callback: Callable[..., Any]) -> tuple[Any, str]:
        """Return a function that records the definition of `callback` when the runtime calls it."""
        self._variable_count += 1
        name = f"function{self._variable_count}"

        def record_callback(*values: Any) -> Any:
            outer, self._statements = self._statements, []
            parameters = [f"{name}_arg{index}" for index in range(len(values))]
            result, source = self._unwrap_operand(
                callback(*map(self.wrap_value, values, parameters))
            )
            body = indent_lines(self._finish_body(source))
            self._statements = [*outer, f"def {name}({', '.join(parameters)}):", *body]
            return result

        return record_callback, name


def _is_scalar_type(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, np.generic)


def _contains_tensor(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_contains_tensor, value))
    is_array_like = hasattr(value, "dtype") and hasattr(value, "shape")
    return is_array_like and not isinstance(value, (*_LITERAL_TYPES, type, ModuleType))
