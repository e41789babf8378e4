"""The adapters against each project's own path from frames and actions to costs."""

from types import SimpleNamespace

import cv2
import gymnasium
import numpy as np
import pytest
import stable_worldmodel as swm
import torch
from omegaconf import OmegaConf
from stable_worldmodel.data.normalization import ZScoreScaler
from stable_worldmodel.solver import CEMSolver
from stable_worldmodel.wm import LeWM, PreJEPA
from stable_worldmodel.wm.lewm import module as lewm
from stable_worldmodel.wm.prejepa import module as prejepa
from stable_worldmodel.wm.utils import save_pretrained
from torch import nn
from torchvision.transforms import v2

from raycascade import RaycascadeError
from raycascade.adapters import DinoWM, StableWorldModel
from raycascade.models.spec import ModelSpec
from raycascade.models.trial import ModelWorker
from raycascade.usercode.inspection import code_sha256
from tests.examples import small_bank

STATES = CANDIDATES = 3
ACTION = {"action_mean": [-0.01, 0.02], "action_std": [0.2, 0.25]}
PROPRIO = {"proprio_mean": [230, 290, -3, 2], "proprio_std": [100, 90, 70, 75]}


class Patches(nn.Module):
    """A small encoder with the interface of a transformers ViT."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Conv2d(3, 8, 112, 112)

    def forward(self, pixels, interpolate_pos_encoding):
        tokens = self.embed(pixels).flatten(2).transpose(1, 2)
        summary = (tokens * torch.arange(1, 5, device=pixels.device)[:, None]).sum(1, keepdim=True)
        return SimpleNamespace(last_hidden_state=torch.cat([summary, tokens], 1))


def make_lewm():
    sizes = {"num_frames": 3, "depth": 1, "heads": 2, "mlp_dim": 16, "dropout": 0.5}
    predictor = lewm.Predictor(input_dim=8, hidden_dim=8, **sizes)
    projector = lewm.MLP(8, 8, norm_fn=nn.BatchNorm1d)
    model = LeWM(Patches(), predictor, lewm.Embedder(emb_dim=8), projector)
    for weight in predictor.parameters():  # It starts out deaf to its actions.
        nn.init.normal_(weight, std=0.3)
    return model


def make_prejepa():
    extras = {"proprio": 4, "action": 10}
    encoders = {key: prejepa.Embedder(in_chans=n, emb_dim=4) for key, n in extras.items()}
    sizes = {"num_patches": 4, "num_frames": 3, "dim": 16, "depth": 1, "heads": 2, "mlp_dim": 16}
    predictor = prejepa.CausalPredictor(**sizes, dropout=0.5)
    return PreJEPA(Patches(), predictor, nn.ModuleDict(encoders))


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    folder = tmp_path_factory.mktemp("contact")
    return small_bank(folder, "pusht-contact", STATES, candidates=f"random,count={CANDIDATES}")


def ours(bank, adapter, **arguments):
    spec = ModelSpec.of(adapter, arguments)
    worker = ModelWorker(spec, bank.tasks(), bank.manifest.world, rows := bank.read(), "cpu")
    worker.examine()
    return worker.outputs(bank.manifest.world, rows, True)[0]


def raw(moments):
    """As their environment gives them: (states, time, ...) frames and proprioception."""
    frames = [[cv2.resize(frame, (224, 224)) for frame in each.frames()] for each in moments]
    agent = [np.hstack([each.agent_position, each.agent_velocity]) for each in moments]
    return np.stack(frames, axis=1), np.stack(agent, axis=1)


def blocks(query, history):
    """Standardised actions, five to a step, with the past ones first."""
    past = query.past_actions[:, None, 20 - 5 * (history - 1) :].repeat(CANDIDATES, axis=1)
    scaled = ZScoreScaler(*ACTION.values()).transform(np.concatenate([past, query.actions], axis=2))
    return torch.tensor(scaled).float().reshape(STATES, CANDIDATES, -1, 10)


@pytest.mark.parametrize("history", [1, 3])
@pytest.mark.parametrize("make", [make_lewm, make_prejepa])
def test_costs_equal_those_of_stable_worldmodel_s_policy_and_solver(bank, make, history):
    torch.manual_seed(0)
    model, query, theirs = make(), bank.query(), []
    got = ours(bank, StableWorldModel(model, history=history, **ACTION, **PROPRIO))
    actions = blocks(query, history)
    model.eval()  # Ours was handed over in training mode.

    class Given:
        """Swaps the solver's random candidates for the bank's."""

        def get_cost(self, info, _):
            theirs.append(model.get_cost(info, actions[[len(theirs)]]))
            return theirs[-1]

    image = v2.Compose(
        [
            v2.ToImage(),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
            v2.Resize(224),
        ]
    )
    policy = swm.policy.WorldModelPolicy(
        CEMSolver(Given(), num_samples=CANDIDATES, n_steps=1, topk=2),
        swm.PlanConfig(horizon=5, receding_horizon=5, history_len=history, action_block=5),
        process=dict.fromkeys(["proprio", "goal_proprio"], ZScoreScaler(*PROPRIO.values())),
        transform={"pixels": image, "goal": image},
    )
    spaces = [gymnasium.spaces.Box(-1, 1, shape) for shape in ((STATES, 2), (2,))]
    policy.set_env(
        SimpleNamespace(num_envs=STATES, action_space=spaces[0], single_action_space=spaces[1])
    )
    info = dict.fromkeys(["id", "step_idx"], -1 - np.arange(STATES)[:, None])
    info["pixels"], info["proprio"] = raw([query.past(5 * n) for n in reversed(range(history))])
    info["goal"], info["goal_proprio"] = raw([query.goal])
    policy.get_action(info | {"action": np.zeros((STATES, history, 2))})
    expected = torch.cat(theirs).numpy()
    assert np.ptp(expected, axis=1).min() > 1e-3 * expected.max()
    assert got["costs"][:, 0] == pytest.approx(expected, rel=1e-5)
    assert np.array_equal(got["costs"][:, 0], got["costs"][:, 1])


class DinoLike(nn.Module):
    """DINO-WM's interface, with dynamics that are easy to follow by hand."""

    def encode_obs(self, obs):
        assert obs["visual"].shape[2:] == (3, 224, 224)
        return {"visual": obs["visual"][..., ::4, ::4].flatten(3), "proprio": obs["proprio"]}

    def rollout(self, obs_0, act):
        start = self.encode_obs(obs_0)
        weights = torch.arange(1.0, 1 + act[0].numel(), device=act.device) / 100
        shift = (act.flatten(1) @ weights)[:, None, None]
        last = {"visual": start["visual"][:, :1], "proprio": start["proprio"][:, -1:] + shift}
        return {key: torch.cat([start[key], last[key]], 1) for key in start}, None


def test_dino_wm_s_objective_by_hand(bank):
    query = bank.query()
    got = ours(
        bank, DinoWM, model=f"{__file__}:DinoLike", history=2, alpha=0.5, **ACTION, **PROPRIO
    )
    (frames, agent), (goal, goal_agent) = raw([query.past(5), query]), raw([query.goal])
    visual = np.square((frames[:, 0] / 127.5 - goal[:, 0] / 127.5)[:, ::4, ::4]).mean((1, 2, 3))
    shift = blocks(query, 2).flatten(2).numpy() @ (np.arange(1, 61) / 100)
    error = (agent[:, 1:] - goal_agent) / PROPRIO["proprio_std"] + shift[..., None]
    expected = visual[:, None] + 0.5 * np.square(error).mean(axis=2)
    assert got["costs"][:, 0] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("adapter", "make"),
    [(StableWorldModel, make_lewm), (StableWorldModel, make_prejepa), (DinoWM, DinoLike)],
)
def test_the_true_future_that_is_the_goal_costs_nothing(bank, tmp_path, adapter, make):
    rows = bank.read()
    np.savez(
        file := tmp_path / "s.npz",
        seeds=rows["seed"],
        history=rows["history"],
        expert_actions=rows["goal_actions"],
    )
    expert = small_bank(
        tmp_path / "b", "pusht-contact", STATES, starts=file, candidates="random,count=2"
    )
    costs, rows = (
        ours(expert, adapter(make(), **ACTION, **PROPRIO))["true_futures"][:, 0],
        expert.read(),
    )
    is_expert = (rows["actions"] == rows["goal_actions"][:, None]).all(axis=(2, 3))
    assert costs[is_expert].max() < 1e-4 * costs[~is_expert].min()


def test_a_checkpoint_of_theirs_loads_by_its_relative_path(bank, tmp_path, monkeypatch):
    model = make_lewm()
    config = OmegaConf.create({"_target_": "tests.models.test_adapters.make_lewm"})
    save_pretrained(model, "run", config, cache_dir=tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STABLEWM_HOME", str(tmp_path / "home"))
    loaded = ours(bank, "raycascade.adapters:StableWorldModel", model="checkpoints/run", **ACTION)
    assert np.array_equal(loaded["costs"], ours(bank, StableWorldModel(model, **ACTION))["costs"])


def test_statistics_are_required_and_other_banks_are_refused(bank, tmp_path):
    with pytest.raises(RaycascadeError, match="give action_mean and action_std"):
        StableWorldModel(make_lewm())
    for adapter, make in ((StableWorldModel, make_prejepa), (DinoWM, DinoLike)):
        with pytest.raises(RaycascadeError, match="give proprio_mean and proprio_std"):
            adapter(make(), **ACTION)
    with pytest.raises(RaycascadeError, match=r"absolute, not relative.*no goals.*pusht-contact"):
        ours(small_bank(tmp_path, "pusht", 2), StableWorldModel(make_lewm(), **ACTION))
    with pytest.raises(RaycascadeError, match="25 actions, not 3 steps of 5"):
        ours(bank, DinoWM(DinoLike(), horizon=3, **ACTION, **PROPRIO))


@pytest.mark.parametrize(
    ("adapter", "released"),
    [
        (DinoWM, "2f0fdf8bc40be239667e7ddb3e72c9d6b9915e0b2a908f327413509274a53058"),
        (StableWorldModel, "970bba6cbfb0c8b0d776274f5d6d2dd1a52cb54923a76067ef14738dbbc8341f"),
    ],
)
def test_an_adapter_keeps_the_hash_that_released_seals_hold(adapter, released):
    assert code_sha256([object.__new__(adapter)], "named", []) == released
