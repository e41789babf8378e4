"""Worlds: their simulators and their tasks."""

from raycascade.sims.pusht.world import PushT

# Stored specs are read as this type. A further world joins it in a union on `name`.
AnyWorld = PushT
WORLDS: dict[str, type[AnyWorld]] = {"pusht": PushT}
