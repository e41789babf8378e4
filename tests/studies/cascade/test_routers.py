"""What routers see, on the networks and bank of a real run."""

import numpy as np
import pytest

from raycascade.banks.bank import Bank
from raycascade.studies.cascade.protocol import CascadeProtocol
from raycascade.studies.cascade.routing.policies import Decider
from raycascade.studies.cascade.routing.routers import (
    THRESHOLDED,
    Visible,
    router_inputs,
    router_outputs,
)
from raycascade.studies.cascade.routing.scoring import Scorer
from raycascade.studies.cascade.run import CascadeRun
from raycascade.training.dense import Dense
from raycascade.worlds.pusht.world import PushT

TASKS, NETWORKS = PushT().tasks(), CascadeProtocol().networks


@pytest.fixture(scope="module")
def audit(finished):
    run = CascadeRun(finished.folder)
    event = run.current_audits()["first"]
    return run.seal(event.seal).open(run.store), run.scores(event)["only"]


def scrambled(scores, *names):
    rng = np.random.default_rng(0)
    return scores | {n: rng.normal(size=scores[n].shape).astype(scores[n].dtype) for n in names}


def test_the_paper_s_65_inputs():
    medium = np.random.default_rng(0).normal(0, 0.1, (2, 5, 3)).astype(np.float32)
    inputs = router_inputs(
        "router", TASKS, Visible(None, None, medium, np.empty((2, 0))), Dense(None, ())
    )
    losses = TASKS.losses(medium)[1, 7]
    best, second = np.sort(losses)[:2]
    expected = np.r_[
        TASKS.features[7],
        medium[1].ravel(),
        losses,
        losses == best,
        best,
        second - best,
        losses.std(),
        (medium[1] - medium[1, 0]).ravel(),
    ]
    assert inputs.shape == (2, 39, 65)
    assert np.array_equal(inputs[1, 7], expected.astype(np.float32))


def test_outcomes_state_and_full_cannot_change_a_decision(audit):
    fitted, scores = audit
    thresholds = {
        kind: np.median(scores[kind], axis=(0, 2)) for kind in THRESHOLDED if kind in scores
    }

    def decide(rows):
        rows = rows | router_outputs(TASKS, fitted.routers(), rows)
        decisions = Decider(TASKS, rows).decide(thresholds, fitted.latency(), 0.002)
        return decisions | {"rescored_medium": rows["rescored_medium"]}

    before, after = (
        decide(scores),
        decide(scrambled(scores, "state", "outcomes", "consequences", "full")),
    )
    assert 0 < before["router"].mean() < 1
    assert [name for name in before if not np.array_equal(before[name], after[name])] == [
        "clairvoyant"
    ]


@pytest.mark.parametrize(
    ("column", "seen_by"),
    [
        ("medium", {"router", "rescored_medium"}),
        ("latents", {"image_control"}),
        ("action_inputs", {"image_control"}),
    ],
)
def test_each_router_sees_its_declared_inputs_only(audit, column, seen_by):
    fitted, scores = audit
    outputs = router_outputs(TASKS, fitted.routers(), scrambled(scores, column))
    assert {kind for kind in NETWORKS if not np.array_equal(outputs[kind], scores[kind])} == seen_by


def test_predictions_ignore_outcomes_the_block_s_pose_and_the_batch(audit, finished):
    fitted, scores = audit
    (folder,) = finished.folder.glob("audits/first-*/banks/only")
    rows = scrambled(
        {name: column[5:9] for name, column in Bank(folder).read().items()}, "outcomes"
    )
    rows["state"][:, 2:] += 1
    again = Scorer(TASKS, fitted.views(), fitted.pairs(), fitted.routers(), {}, "cpu")(
        PushT(), rows
    )
    for name in ("medium", "full", *NETWORKS):
        assert np.array_equal(again[name], scores[name][5:9]), name
