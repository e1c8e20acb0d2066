import pytest

from calibrant import InputError
from calibrant.analyses import gates
from calibrant.analyses.audit.scores import AuditResult


@pytest.mark.parametrize(
    ("condition", "value", "trips"),
    [
        ("ece>0.05", 0.06, True),
        ("ece > 0.05", 0.05, False),
        ("auroc<0.7", float("nan"), True),
        ("log_loss<0", float("inf"), True),
        ("verdict!=calibrated", "inconclusive", True),
        ("verdict==overconfident", None, True),
        ("informative==false", True, False),
    ],
)
def test_gates(condition, value, trips):
    [gate] = gates.parse([condition], AuditResult.FIGURES)
    assert bool(gate.reason({gate.name: value})) == trips


@pytest.mark.parametrize(
    "condition",
    ["ece", "ecee>1", "ece>high", "ece>nan", "verdict==calibratd", "verdict>calibrated"],
)
def test_a_gate_that_could_never_trip_is_refused(condition):
    with pytest.raises(InputError, match="The condition"):
        gates.parse([condition], AuditResult.FIGURES)
