"""A sealed run as a policy."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Self

from raycascade.api.sessions import Place, location
from raycascade.routing.served import ServedCascade
from raycascade.sims import in_regime
from raycascade.studies.recommendation import recommend
from raycascade.studies.run import Run
from raycascade.studies.serving import blueprint, sealed_encoder


class Cascade(ServedCascade):
    @classmethod
    def load(
        cls,
        run: Place,
        *,
        policy: str = "router",
        pair: int | None = None,
        price: float | None = None,
        regime: Mapping[str, float] | None = None,
        device: str = "cpu",
        weights: Path | str | None = None,
    ) -> Self:
        """The run's current seal, checked against its hashes. It starts no Ray.

        `policy` may also be `recommended`. `pair` is a checkpoint pair's seed, and `price` one of
        those that have thresholds; the defaults are the first pair and the study's price.
        """
        opened = Run(location(run))
        seal = opened.served_seal()
        protocol, fitted = seal.protocol, seal.open(opened.store)
        build = blueprint(
            cls,
            fitted,
            in_regime(protocol.world, regime or {}),
            protocol.pair_index(pair),
            protocol.price if price is None else price,
        )
        cascade = build(
            partial(sealed_encoder, seal, Path(weights) if weights else None, device), device
        )
        cascade.policy = recommend(fitted)["policy"] if policy == "recommended" else policy
        cascade.require_policy(cascade.policy)
        return cascade
