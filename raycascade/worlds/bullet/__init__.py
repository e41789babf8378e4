"""The paper's controlled PyBullet world: a sphere among walls."""

from raycascade.sims.world import Preset
from raycascade.worlds.bullet.world import Bullet

WORLDS = (Bullet,)
PRESETS = {"bullet": Preset({"name": "bullet"}, is_encoded=True)}
