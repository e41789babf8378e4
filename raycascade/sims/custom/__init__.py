"""Users' own simulators, which take one step of one episode at a time."""

from raycascade.sims.custom.world import Custom
from raycascade.sims.world import Preset

WORLDS = (Custom,)
PRESETS: dict[str, Preset] = {}
