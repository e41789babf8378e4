"""PushT, equal to gym-pusht bit for bit and pixel for pixel."""

from raycascade.sims.world import Preset
from raycascade.worlds.pusht.loop import PushTLoop
from raycascade.worlds.pusht.world import PushT

WORLDS = (PushT, PushTLoop)
PRESETS = {
    "pusht": Preset({"name": "pusht"}, is_encoded=True),
    # Five steps of a model that takes five actions a step, with three frames before the start.
    "pusht-contact": Preset(
        {
            "name": "pusht",
            "control": "relative",
            "hold": 1,
            "starts": {"kind": "mid-episode"},
            "candidates": {"kind": "random", "count": 16, "length": 25, "repeat": 5},
            "goals": True,
        }
    ),
    "pusht-loop": Preset(
        {
            "name": "pusht-loop",
            "hold": 5,
            "starts": {"kind": "mid-episode", "steps": 2},
            "candidates": {"kind": "random", "count": 48, "length": 2, "scale": 70},
            "goals": True,
        }
    ),
}
