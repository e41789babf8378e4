import numpy as np
import pytest

from raycascade.devices.tiles import TiledFrames
from raycascade.worlds.pusht.world import PushT


def tiled(frames):
    return TiledFrames.of(frames, len(frames))


@pytest.mark.parametrize("size", [(1, 1), (5, 7), (9, 23), (6, 67), (30, 96), (4, 320)])
@pytest.mark.parametrize("changed", [0, 0.01, 1])
def test_nothing_is_lost(size, changed):
    rng = np.random.default_rng(0)
    noise = rng.integers(256, size=(5, *size, 3), dtype=np.uint8)
    frames = np.where(rng.random(noise.shape) < changed, noise, noise[:, :1])
    assert np.array_equal(tiled(frames).whole(), frames)
    assert np.array_equal(tiled(frames[:, ::-1])[1:3].whole(), frames[1:3, ::-1])
    joined = TiledFrames.joined([tiled(frames[3:]), tiled(frames[:1]), tiled(frames[1:3])])
    assert np.array_equal(joined.whole(), frames[[3, 4, 0, 1, 2]])


def test_pusht_s_views_shrink():
    simulator = PushT().simulator()
    starts = simulator.checkpoint(np.arange(20))
    actions = simulator.world.own_candidates(starts.states)
    frames = TiledFrames.of(simulator.views(starts, actions), 100)
    whole = simulator.observe(starts, actions)
    assert np.array_equal(frames.whole().reshape(whole.shape), whole)
    assert frames.tiles.nbytes + frames.places.nbytes < whole.nbytes / 5


def test_frames_of_two_sizes_are_refused():
    with pytest.raises(ValueError, match=r"shape \(2, 2, 3\), got \(9, 2, 3\)"):
        tiled([np.zeros((2, 2, 3), np.uint8), np.zeros((9, 2, 3), np.uint8)])
