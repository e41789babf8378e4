"""The policy to deploy, chosen on validation states alone."""

from typing import Any

import numpy as np

from raycascade.studies.cascade.artifacts import CascadeArtifacts
from raycascade.studies.cascade.ledgers import BankLedger, per_state
from raycascade.studies.cascade.routing.routers import THRESHOLDED
from raycascade.studies.cascade.routing.scoring import MODELS

CLEAR_ERRORS = 2


def recommend(artifacts: CascadeArtifacts) -> dict[str, Any]:
    """The cheapest single model, unless a cascade is cheaper by two standard errors.

    Thresholds were chosen on these very states, so a cascade that only ties would win by noise.
    """
    protocol = artifacts.protocol
    ledger = BankLedger(
        protocol, artifacts.latency(), artifacts.arrays("thresholds"), artifacts.validation()
    )
    costs = {
        policy: per_state(ledger.entry(policy).cost(protocol.price))
        for policy in (*MODELS, *protocol.networks)
    }
    ranked = sorted(costs, key=lambda policy: float(costs[policy].mean()))
    single = next(policy for policy in ranked if policy not in THRESHOLDED)
    gain = costs[single] - costs[ranked[0]]
    is_clear = gain.mean() > CLEAR_ERRORS * gain.std(ddof=1) / np.sqrt(len(gain))
    return {
        "policy": ranked[0] if is_clear else single,
        "validation_costs": {policy: float(each.mean()) for policy, each in costs.items()},
    }
