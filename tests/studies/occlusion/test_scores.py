import pytest

from raycascade.studies.occlusion.controllers.contract import play_all
from raycascade.studies.occlusion.controllers.references import REFERENCES
from raycascade.studies.occlusion.scores import Scores

BAND = (0.045, 0.63)


@pytest.fixture(scope="module")
def played():
    return {name: play_all(REFERENCES[name], BAND, range(60)) for name in ("oracle", "stay")}


def test_a_controller_that_never_misses_could_still_miss():
    few = {"oracle": play_all(REFERENCES["oracle"], BAND, range(5))}
    contact = Scores(few, BAND, {}).policies(())["oracle"]["contact"]
    assert contact["estimate"] == contact["high"] == 1
    assert 0.3 < contact["low"] < 0.6


def test_a_clear_loss_loses(played):
    scores = Scores(played, BAND, {})
    better, worse = scores.against("oracle", "stay", 1), scores.against("stay", "oracle", 1)
    assert (better["clears"], better["loses"]) == (True, False)
    assert (worse["clears"], worse["loses"]) == (False, True)


def test_a_pool_clears_as_a_method_only_if_its_seeds_agree(played):
    seeds = played | {"again": played["oracle"], "still": played["stay"]}
    pools = {"steady": ["oracle", "again"], "erratic": ["oracle", "still"], "lone": ["oracle"]}
    scores = Scores(seeds, BAND, pools)
    assert all(scores.against(pool, "stay", 1)["clears"] for pool in pools)
    assert [scores.across_seeds(pool, "stay", 1)["clears"] for pool in pools] == [
        True,
        False,
        False,
    ]
