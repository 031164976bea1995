"""Orders findings by the harm that they do. Every kind of report uses this order."""

from collections.abc import Iterable
from enum import IntEnum

from conformance.results.schema import FailureExample, Finding


class Harm(IntEnum):
    """From the most harmful to the least."""

    WRONG_RESULT = 0
    REFUSES_VALID_INPUT = 1
    INVALID_INPUT = 2
    SIGN_OF_ZERO = 3


HARM_TITLES = {
    Harm.WRONG_RESULT: "Wrong results and crashes on valid input",
    Harm.REFUSES_VALID_INPUT: "Valid input that is refused",
    Harm.INVALID_INPUT: "Invalid input that is not refused cleanly",
    Harm.SIGN_OF_ZERO: "The sign of zero",
}


def classify_harm(finding: Finding) -> Harm:
    """Return the harm of `finding`, from its kind, its case and its worst error."""
    if finding.kind == "accepts-invalid" or finding.case.get("expected") == {"error": True}:
        return Harm.INVALID_INPUT
    if finding.kind == "error":
        return Harm.REFUSES_VALID_INPUT
    examples: list[FailureExample] = [finding, finding.worst or finding]
    # The bits are wrong, but the distance from the accepted value is 0.
    if finding.kind == "values" and all(example.error == 0 for example in examples):
        return Harm.SIGN_OF_ZERO
    return Harm.WRONG_RESULT


def sort_by_harm(findings: Iterable[Finding]) -> list[Finding]:
    """Return new findings before known ones, each by harm and then by their number of cases."""
    return sorted(findings, key=lambda f: (f.status != "new", classify_harm(f), -f.count, f.id))
