"""The compiled block has pygame's pixels, and a pygame that draws others is refused."""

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


def test_the_compiled_block_equals_pygame_s():
    rng = np.random.default_rng(0)
    states = np.c_[rng.uniform(-20, 532, (3000, 4)), rng.uniform(-7, 7, 3000)]
    states[::5, 4] = rng.integers(8, size=600) * np.pi / 4  # Upright and diagonal.
    quick, slow = render.Painter(has_short_cuts=True), render.Painter(has_short_cuts=False)
    for state in states.tolist():
        assert np.array_equal(quick.paint(state, []), slow.paint(state, [])), state
    assert np.array_equal(
        quick.paint(state, []), render.Painter(has_short_cuts=False).paint(state, [])
    )
