"""Models with DINO-WM's `encode_obs` and `rollout`, under its last-frame planning objective."""

from typing import Any

from numpy.typing import ArrayLike
from torch import Tensor

from raycascade.errors import RaycascadeError
from raycascade.models.adapters.latent_cost import LatentCost, Observation, Statistics, made
from raycascade.models.contract import Needs


class DinoWM(LatentCost):
    revision = "abb61939d7fbd8213300405752feeb24faddfc1c81eaa862192e80a940197ca1"
    pixel_mean = pixel_deviation = (0.5, 0.5, 0.5)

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
        alpha: float = 1.0,
        device: str = "cpu",
    ) -> None:
        """`model` is the SPEC of a factory, or the model, which shrinks its images to 196 itself.

        The cost is the visual embedding's mean squared error, plus `alpha` times proprioception's.
        """
        actions = Statistics("action", action_mean, action_std)
        proprio = Statistics("proprio", proprio_mean, proprio_std)
        model, self._alpha = made(model, device), alpha
        if not (hasattr(model, "encode_obs") and hasattr(model, "rollout")):
            raise RaycascadeError(f"{type(model).__name__} needs encode_obs() and rollout().")
        needs = Needs(convention, action_range, frameskip, horizon, history, goals=True)
        super().__init__(model, needs, actions, proprio, image_size, device)

    def costs(self, past: Observation, actions: Tensor, goal: Observation) -> Tensor:
        repeated = {key: v.expand(len(actions), *v.shape) for key, v in _named(past).items()}
        predicted, _ = self.model.rollout(repeated, actions)
        return self._objective(predicted, goal)

    def distances(self, futures: Observation, goal: Observation) -> Tensor:
        return self._objective(self._encoded(futures), goal)

    def _encoded(self, observation: Observation) -> dict[str, Tensor]:
        return self.model.encode_obs({key: v[:, None] for key, v in _named(observation).items()})

    def _objective(self, embedded: dict[str, Tensor], goal: Observation) -> Tensor:
        wanted = self._encoded(goal)
        visual, proprio = (
            (embedded[key][:, -1] - wanted[key][:, -1]).square().flatten(1).mean(1)
            for key in ("visual", "proprio")
        )
        return visual + self._alpha * proprio


def _named(observation: Observation) -> dict[str, Tensor]:
    return {"visual": observation["pixels"], "proprio": observation["proprio"]}
