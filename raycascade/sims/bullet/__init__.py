"""The paper's controlled PyBullet world: a sphere among walls."""

from raycascade.sims.bullet.world import Bullet
from raycascade.sims.world import Preset

WORLDS = (Bullet,)
PRESETS = {"bullet": Preset({"name": "bullet"}, is_encoded=True)}
