import pytest

from raycascade.stats.gates import Gate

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
