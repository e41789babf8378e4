import pytest

from raycascade.studies.cascade.gates import Gate

GATE = Gate(
    upper_bound=("medium",),
    estimate=("medium",),
    every_pair=("medium",),
    every_group=("medium",),
    beats_random_policies=True,
)
GOOD = {"estimate": -2.0, "low": -3.0, "high": -1.0, "upper": -0.5}


@pytest.mark.parametrize(
    ("change", "random_as_good", "failed"),
    [
        ({}, 0, []),
        ({"upper": 0.0}, 0, ["upper_bound"]),
        ({"estimate": 0.0}, 0, ["estimate"]),
        ({"pairs": {"1": GOOD, "2": GOOD | {"estimate": 0.1}}}, 0, ["every_pair"]),
        ({"groups": {"a": GOOD, "b": GOOD | {"estimate": 0.1}}}, 0, ["every_group"]),
        ({"groups": {"a": GOOD | {"low": 0.1}}}, 0, ["every_group"]),
        ({"groups": {"a": GOOD | {"high": 0.1}}}, 0, []),
        ({}, 1, ["beats_random_policies"]),
    ],
)
def test_each_criterion_fails_alone(change, random_as_good, failed):
    comparison = GOOD | {"pairs": {"1": GOOD}, "groups": {"a": GOOD}} | change
    verdicts = list(GATE.judge({"medium": comparison}, random_as_good))
    assert len(verdicts) == 5
    assert [verdict["criterion"] for verdict in verdicts if not verdict["passed"]] == failed


@pytest.mark.parametrize(
    ("others", "passed"),
    [
        ([{"estimate": 0.1}] * 2, True),
        ([{"estimate": 0.1}] * 2 + [{"estimate": 0.0}], False),
        ([{"estimate": 0.2, "low": 0.1}], False),
    ],
)
def test_four_of_six_banks_must_be_negative_and_none_clearly_positive(others, passed):
    banks = [{"medium": GOOD | change} for change in [*others, *[{}] * (6 - len(others))]]
    gate = Gate(upper_bound=("medium",), most_banks=("medium",))
    _, verdict = gate.judge({"medium": GOOD}, 0, banks)
    assert (verdict["value"], verdict["passed"]) == (6 - len(others), passed)
