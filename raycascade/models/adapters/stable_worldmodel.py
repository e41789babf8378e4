"""Models with stable-worldmodel's `get_cost`, as in its release 0.1.1."""

import re
from pathlib import Path
from typing import Any

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from raycascade.errors import RaycascadeError
from raycascade.models.adapters.latent_cost import LatentCost, Observation, Statistics, made
from raycascade.models.contract import Needs


class StableWorldModel(LatentCost):
    revision = "cfa8c4bd2a74d59aec42c51e22a7df8db6f950c5825fb9e731d3f84b95002285"
    pixel_mean, pixel_deviation = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

    def __init__(
        self,
        model: Any,
        *,
        action_mean: ArrayLike | None = None,
        action_std: ArrayLike | None = None,
        proprio_mean: ArrayLike | None = None,
        proprio_std: ArrayLike | None = None,
        convention: str = "relative",
        action_range: tuple[float, float] = (-1, 1),
        frameskip: int = 5,
        horizon: int = 5,
        history: int = 1,
        image_size: int = 224,
        device: str = "cpu",
    ) -> None:
        """`model` is a name for `load_pretrained`, the SPEC of a factory, or the model."""
        actions = Statistics("action", action_mean, action_std)
        if isinstance(model, str) and not re.match(r"[^,]+:\w[\w.]*(,|$)", model):
            from stable_worldmodel.wm.utils import load_pretrained

            # It would look for a relative path in its own cache.
            model = load_pretrained(str(Path(model).resolve()) if Path(model).exists() else model)
        model = made(model, device)
        if not hasattr(model, "get_cost"):
            raise RaycascadeError(f"{type(model).__name__} has no get_cost().")
        proprio = None
        if "proprio" in getattr(model, "extra_encoders", ()) or proprio_mean is not None:
            proprio = Statistics("proprio", proprio_mean, proprio_std)
        needs = Needs(convention, action_range, frameskip, horizon, history, goals=True)
        super().__init__(model, needs, actions, proprio, image_size, device)
        self._calls = 0
        if not (hasattr(model, "encode") and hasattr(model, "criterion")):
            self.score_true_futures = None  # type: ignore[assignment]

    def costs(self, past: Observation, actions: Tensor, goal: Observation) -> Tensor:
        """One state to a call: with more, LeWM compares candidates with other states' goals."""
        named = {("goal" if key == "pixels" else f"goal_{key}"): v for key, v in goal.items()}
        # Models keep embeddings for as long as `id` and `step_idx` stay the same.
        marks = dict.fromkeys(("id", "step_idx"), torch.tensor([self._calls]))
        self._calls += 1
        info = {
            key: values[None, None].expand(1, len(actions), *values.shape)
            for key, values in (past | named | marks).items()
        }
        info["action"] = actions[None, :, : self.needs.history]
        return self.model.get_cost(info, actions[None])[0]

    def distances(self, futures: Observation, goal: Observation) -> Tensor:
        def embedded(observation: Observation) -> Observation:
            info = {key: values[:, None] for key, values in observation.items()}
            extras = [key for key in getattr(self.model, "extra_encoders", ()) if key != "action"]
            options = {"emb_keys": extras} if hasattr(self.model, "extra_encoders") else {}
            return {k: v[None] for k, v in self.model.encode(info, **options).items() if "emb" in k}

        true, wanted = embedded(futures), embedded(goal)
        info = {f"predicted_{key}": values for key, values in true.items()}
        info |= {k.replace("emb", "goal_emb"): v.expand_as(true[k]) for k, v in wanted.items()}
        unused_actions = [None] if hasattr(self.model, "extra_encoders") else []
        return self.model.criterion(info, *unused_actions)[0]
