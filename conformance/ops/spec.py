"""`OpSpec`: the signature, generator, features and oracle of one op."""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from conformance.core.case import OUTPUT, Case, Node
from conformance.core.errors import ConformanceError, make_unknown_name_error
from conformance.core.json_values import decode_attr, is_default
from conformance.core.tensor import Shape, TensorType
from conformance.generation.sampler import Sampler
from conformance.ops.features import COMMON_FEATURES, VALID, Feature, make_attribute_feature
from conformance.oracle.accepted import AcceptedValues

REQUIRED = inspect.Parameter.empty
# By extent. A fast path can skip validation, so invalid cases are not only small.
_INVALID_ONE_IN = {"small": 7, "wide": 20, "model": 20}


# Takes the case and its output shape. Conventions set any further keywords.
Oracle = Callable[..., AcceptedValues]


@dataclass(frozen=True, kw_only=True)
class OpSpec:
    """The definition of an op. Pass it to `conformance.ops.register_op`.

    Attributes:
        name: The op's name in commands, case files and kernels.
        family: A short display group, such as "padding". It also selects shared fault models.
        reference: The NumPy implementation. Inputs are positional and attributes keyword-only.
            A keyword `quantization` is not an attribute.
        infer_shape: Validates the arguments and returns the output shape without allocating. It
            has the signature of `reference`, and the inputs and attributes are read from it.
        generate: Draws a valid case, making every choice through the sampler.
        infer_dtype: Returns the output dtype for the same arguments. If None, it is the data's.
        invalidators: Per constraint label, a function that makes a valid case violate the
            constraint, or returns None if it cannot.
        features: Features in addition to the common ones and the bool and str attributes.
        oracle: Returns the accepted values for a case and its output shape. If None, the output
            must match `reference` bitwise.
        simplify: Yields smaller variants of a case that the generic shrinker cannot derive.
        modes: The valid values of each str attribute.
        attribute_types: Types wider than the signature's, so that invalid cases can be stored.
        data_index: The index of the input that the common features describe.
        selects_values: Whether the `oracle` only chooses among copies of input elements.
        is_costly: Whether an element takes much longer to check than to copy, so that the op gets
            fewer large cases. If None, it is the opposite of `copies_values`.
    """

    name: str
    family: str
    reference: Callable[..., np.ndarray]
    infer_shape: Callable[..., Shape]
    generate: Callable[[Sampler], Case]
    infer_dtype: Callable[..., np.dtype] | None = None
    invalidators: Mapping[str, Callable[[Sampler, Case], Case | None]] = field(default_factory=dict)
    features: Sequence[Feature] = ()
    oracle: Oracle | None = None
    simplify: Callable[[Case], Iterable[Case]] = lambda case: ()
    modes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    attribute_types: Mapping[str, Any] = field(default_factory=dict)
    data_index: int = 0
    selects_values: bool = False
    is_costly: bool | None = None

    @property
    def copies_values(self) -> bool:
        """Whether every output element is a copy of an input element."""
        return self.oracle is None or self.selects_values

    @cached_property
    def _parameters(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.infer_shape, eval_str=True).parameters.values())

    @cached_property
    def _attribute_parameters(self) -> dict[str, inspect.Parameter]:
        return {
            p.name: p
            for p in self._parameters
            if p.kind is p.KEYWORD_ONLY and p.name != "quantization"
        }

    @cached_property
    def defaults(self) -> dict[str, Any]:
        """Every attribute, with its default or `REQUIRED`."""
        return {name: parameter.default for name, parameter in self._attribute_parameters.items()}

    @cached_property
    def attribute_features(self) -> list[Feature]:
        return [
            make_attribute_feature(name, parameter.annotation)
            for name, parameter in self._attribute_parameters.items()
            if parameter.annotation in (bool, str)
        ]

    @cached_property
    def feature_types(self) -> dict[str, type]:
        features = (*COMMON_FEATURES, *self.attribute_features, *self.features)
        return {"invalid": str} | {feature.name: feature.value_type for feature in features}

    @cached_property
    def takes_quantization(self) -> bool:
        """Whether the op computes with scales and zero points, instead of passing them on."""
        return "quantization" in inspect.signature(self.reference).parameters

    def get_keywords(self, case: Case) -> dict[str, Any]:
        """Return the keyword arguments of `reference` and the inference functions for `case`."""
        if case.quantization and self.takes_quantization:
            return case.attrs | {"quantization": case.quantization}
        return case.attrs

    def infer_type(self, case: Case) -> TensorType:
        """Return the output type of `case`; raise `ValueError` if it violates a constraint."""
        inputs, keywords = case.inputs.values(), self.get_keywords(case)
        shape = tuple(map(int, self.infer_shape(*inputs, **keywords)))
        data_name = self.get_data_name(case)
        dtype = case.inputs[data_name].dtype
        return TensorType(
            np.dtype(self.infer_dtype(*inputs, **keywords)) if self.infer_dtype else dtype,
            shape,
            case.quantization.get(OUTPUT if self.takes_quantization else data_name),
        )

    @cached_property
    def input_names(self) -> list[str]:
        """The inputs in argument order; empty for an op that takes any number."""
        return [p.name for p in self._parameters if p.kind is p.POSITIONAL_OR_KEYWORD]

    def get_parameter_names(self, input_count: int) -> list[str]:
        """Return the names of `input_count` inputs in argument order (x0, x1, ... if variadic)."""
        names = self.input_names or [f"x{index}" for index in range(max(input_count, 1))]
        if len(names) != input_count:
            raise ConformanceError(f"{self.name} takes the inputs {names}, but got {input_count}")
        return names

    def get_input_names(self, given: Collection[str]) -> list[str]:
        """Check the input names `given`, and return them in argument order."""
        names = self.input_names or self.get_parameter_names(max(len(given), 1))
        if set(names) != set(given):
            raise ConformanceError(f"{self.name} takes the inputs {names}, not {list(given)}")
        return names

    def compute_features(self, case: Case, shape: Shape | None) -> dict[str, Any]:
        """Return every feature but `invalid`. `shape` is the output's, or None if there is none."""
        x = case.inputs[self.get_data_name(case)]
        own = (each for each in self.features if shape is not None or each.includes_invalid)
        features = (*COMMON_FEATURES, *self.attribute_features, *own)
        return {feature.name: feature.compute(case, x, shape or ()) for feature in features}

    def get_data_name(self, case: Case) -> str:
        return list(case.inputs)[self.data_index]

    def get_explicit_attrs(self, call: Case | Node) -> dict[str, Any]:
        """Return the attributes of `call` that differ from their defaults."""
        return {k: v for k, v in call.attrs.items() if not is_default(v, self.defaults[k])}

    def parse_attrs(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Type-check the JSON attributes `given` and fill in the defaults."""
        attrs = dict(self.defaults)
        for name, value in given.items():
            if name not in attrs:
                raise make_unknown_name_error(f"{self.name} attribute", name, attrs)
            annotation = self._attribute_parameters[name].annotation
            schema = self.attribute_types.get(
                name, Any if annotation is inspect.Parameter.empty else annotation
            )
            try:
                attrs[name] = msgspec.convert(decode_attr(value), schema)
            except msgspec.ValidationError as error:
                raise ConformanceError(f"attribute {name}: {error}") from None
            if not _fits_int32(attrs[name]):
                raise ConformanceError(f"attribute {name}: integers must fit in 32 bits")
        for name, value in attrs.items():
            if value is REQUIRED:
                raise ConformanceError(f"{self.name} needs the attribute {name}")
        return attrs

    def draw_case(self, sampler: Sampler, *, with_invalid: bool = True) -> tuple[Case, str]:
        """Return a case and the label of the constraint that it violates, or `VALID`."""
        case = self.generate(sampler)
        attrs = self.defaults | case.attrs
        case = replace(case, nodes=(case.nodes[0]._replace(attrs=attrs),))
        one_in = _INVALID_ONE_IN.get(sampler.extent)
        if not (with_invalid and self.invalidators and one_in):
            return case, VALID
        labels = [VALID] * (len(self.invalidators) * (one_in - 1)) + list(self.invalidators)
        if (label := sampler.draw_stratified("invalid", labels)) != VALID:
            invalid_case = self.invalidators[label](sampler, case)
            if invalid_case:
                return replace(invalid_case, expects_error=True), label
        return case, VALID


def _fits_int32(value: Any) -> bool:
    if isinstance(value, list):
        return all(map(_fits_int32, value))
    return not isinstance(value, int) or -(2**31) <= value < 2**31
