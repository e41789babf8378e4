"""A sealed run as a policy."""

from collections.abc import Mapping
from pathlib import Path
from typing import Self

from raycascade.api.sessions import Place, location
from raycascade.sims.world import in_regime
from raycascade.studies.cascade.run import CascadeRun
from raycascade.studies.cascade.serving.cascade import ServedCascade
from raycascade.studies.cascade.serving.loading import open_cascade
from raycascade.usercode.source import read_code_anew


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
        trust_code: bool = False,
    ) -> Self:
        """The run's current seal, checked against its hashes. It starts no Ray.

        `policy` may also be `recommended`. `pair` is a checkpoint pair's seed, and `price` one of
        those that have thresholds; the defaults are the first pair and the study's price. With
        `trust_code`, it may run models that the run names and that you never have.
        """
        read_code_anew()
        opened = CascadeRun(location(run))
        if trust_code:
            opened.trust_code()
        seal = opened.served_seal()
        return open_cascade(
            cls,
            opened.store,
            seal,
            in_regime(seal.protocol.world, regime or {}),
            policy=policy,
            pair=pair,
            price=price,
            device=device,
            weights=Path(weights) if weights else None,
        )
