"""The paddle world, in which a band hides the ball."""

from raycascade.sims.world import Preset
from raycascade.worlds.occlusion.world import Occlusion

WORLDS = (Occlusion,)
PRESETS = {
    "occlusion": Preset(
        {
            "name": "occlusion",
            "starts": {"kind": "mid-episode"},
            "candidates": {"kind": "random", "count": 16, "length": 20, "repeat": 5},
        }
    )
}
