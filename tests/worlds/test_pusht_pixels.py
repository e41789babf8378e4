"""A pygame that draws other pixels is refused, but only where frames are wanted."""

import numpy as np
import pytest

from raycascade.errors import RaycascadeError
from raycascade.worlds.pusht import render
from raycascade.worlds.pusht.world import PushT


@pytest.fixture
def unchecked():
    render._require_known_pixels.cache_clear()


@pytest.mark.usefixtures("unchecked")
@pytest.mark.parametrize("primitive", ["polygon", "circle", "lines", "aalines"])
def test_a_change_in_any_primitive_is_refused(monkeypatch, primitive):
    draw = getattr(render.pygame.draw, primitive)

    def draw_darker(surface, colour, *shape):
        draw(surface, [channel - 1 for channel in colour], *shape)

    monkeypatch.setattr(render.pygame.draw, primitive, draw_darker)
    monkeypatch.setattr(render.pygame, "IS_CE", True, raising=False)
    simulator = PushT().simulator()
    starts = simulator.checkpoint(np.arange(2))
    actions = simulator.world.own_candidates(starts.states)
    assert simulator.rollout(starts, actions).shape == (2, 5, 5)
    for _ in range(2):
        with pytest.raises(RaycascadeError, match=r"^pygame-ce .* other pixels.* pip uninstall"):
            simulator.observe(starts, actions)
