"""A gate: the criteria, fixed before an audit, that the router must meet."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from pydantic import Field, field_validator

from raycascade.records import Record

Rivals = tuple[Literal["medium", "full", "task_only", "image_control", "margin", "random"], ...]


class Gate(Record):
    """Each list names rivals. The criteria are on the router's cost minus the rival's."""

    upper_bound: Rivals = Field(default=("medium", "full"), min_length=1)
    """The one-sided bound, adjusted for the length of this list, is below 0."""
    estimate: Rivals = ()
    """The estimate is below 0."""
    every_pair: Rivals = ()
    """The estimate is below 0 for every checkpoint pair."""
    every_group: Rivals = ()
    """It is below 0 for every group of tasks, and no group's interval lies wholly above 0."""
    most_banks: Rivals = ()
    """It is below 0 for over half of the banks, and no bank's interval lies wholly above 0."""
    beats_random_policies: bool = False
    """None of the random policies with the router's escalation counts does as well."""

    @field_validator("upper_bound", "estimate", "every_pair", "every_group", "most_banks")
    @classmethod
    def _distinct(cls, rivals: Rivals) -> Rivals:
        if len(set(rivals)) < len(rivals):
            raise ValueError("a policy is named twice")
        return rivals

    def judge(
        self,
        comparisons: Mapping[str, Any],
        random_as_good: int,
        by_bank: Sequence[Mapping[str, Any]] = (),
    ) -> Iterator[dict[str, Any]]:
        """Each criterion, with the value that decides it. `by_bank` has each bank's comparisons."""

        def verdict(name: str, rival: str, value: float, passed: bool) -> dict[str, Any]:
            return {"criterion": name, "against": rival, "value": value, "passed": passed}

        for rival in self.upper_bound:
            upper = comparisons[rival]["upper"]
            yield verdict("upper_bound", rival, upper, upper < 0)
        for rival in self.estimate:
            estimate = comparisons[rival]["estimate"]
            yield verdict("estimate", rival, estimate, estimate < 0)
        for rival in self.every_pair:
            worst = max(pair["estimate"] for pair in comparisons[rival]["pairs"].values())
            yield verdict("every_pair", rival, worst, worst < 0)
        for rival in self.every_group:
            groups = comparisons[rival]["groups"].values()
            worst = max(group["estimate"] for group in groups)
            passed = worst < 0 and all(group["low"] <= 0 for group in groups)
            yield verdict("every_group", rival, worst, passed)
        for rival in self.most_banks:
            banks = [bank[rival] for bank in by_bank]
            negative = sum(bank["estimate"] < 0 for bank in banks)
            passed = 2 * negative > len(banks) and all(bank["low"] <= 0 for bank in banks)
            yield verdict("most_banks", rival, negative, passed)
        if self.beats_random_policies:
            yield verdict("beats_random_policies", "random", random_as_good, random_as_good == 0)
