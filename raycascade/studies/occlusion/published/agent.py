"""V and M together: playing with a linear controller, and dreaming."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from raycascade.arrays import Arrays, FloatArray, Images, IntArray
from raycascade.devices.batches import run_in_fixed_batches, use_one_thread
from raycascade.studies.occlusion.controllers.contract import Controller
from raycascade.studies.occlusion.controllers.search import choose
from raycascade.studies.occlusion.dreams import DREAM_STEPS, WARM_FRAMES
from raycascade.studies.occlusion.published.autoencoder import BATCH, Autoencoder
from raycascade.studies.occlusion.published.memory import Memory, Recurrent

Actor = Callable[[Tensor, Tensor, int], Tensor]
"""The actions, from the latents, M's output at the step before, and the step."""


class LatentModel:
    def __init__(self, v: Arrays, m: Arrays) -> None:
        use_one_thread()
        self.v, self.m = Autoencoder.from_arrays(v), Memory.from_arrays(m)

    def features(self, latents: Tensor, outputs: Tensor, *, reads_memory: bool) -> Tensor:
        standardised = self.m.standardised(latents)
        return torch.cat([standardised, outputs], dim=-1) if reads_memory else standardised

    def unroll(
        self,
        latents: FloatArray,
        actions: IntArray,
        copies: int,
        actor: Actor,
        temperature: float,
        rng: np.random.Generator,
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Each dreamed step's latents and reward, after the real `latents` and their `actions`.

        Every start is dreamed `copies` times over with the same noise, one copy after another.
        """
        warm = torch.tensor(latents)
        outputs, cells = self.m(warm[:, :-1], torch.tensor(actions, dtype=torch.int64))[1]
        state: Recurrent = outputs.repeat(1, copies, 1), cells.repeat(1, copies, 1)
        now = warm[:, -1].repeat(copies, 1)

        shape = DREAM_STEPS, len(warm)
        gumbels = torch.tensor(rng.gumbel(size=(*shape, self.m.components)), dtype=torch.float32)
        normals = torch.tensor(rng.normal(size=(*shape, now.shape[1])), dtype=torch.float32)
        output = state[0][0]
        for step in range(DREAM_STEPS):
            chosen = actor(now, output, step)
            _, state = self.m(now[:, None], chosen[:, None], state)
            output = state[0][0]
            gumbel = gumbels[step].repeat(copies, 1)
            normal = normals[step].repeat(copies, 1)
            now = now + self.m.change(output, temperature, gumbel, normal)
            yield now, self.m.events(output)[:, 1]

    @torch.inference_mode()
    def dream(
        self, frames: Images, actions: IntArray, temperature: float, rng: np.random.Generator
    ) -> FloatArray:
        warm, later = np.split(actions.astype(np.int64), [WARM_FRAMES - 1], axis=1)
        latents = self.v.posteriors(frames)[..., 0, :]
        given = torch.tensor(later)
        steps = self.unroll(latents, warm, 1, lambda _, __, step: given[:, step], temperature, rng)
        return torch.stack([now for now, _ in steps], dim=1).numpy()

    def pictures(self, codes: FloatArray) -> Images:
        return self.v.pictures(codes)


class LatentAgent(Controller):
    """With several controllers' `weights`, each plays its share of the episodes, in turn."""

    def __init__(self, model: LatentModel, weights: FloatArray) -> None:
        self._model, self._weights = model, weights
        self._reads_memory = weights.shape[-1] > len(model.m.get_buffer("centre")) + 1

    def reset(self, episodes: int) -> None:
        self._state = np.zeros((episodes, 2, self._model.m.units), np.float32)

    def act(self, frames: Images) -> IntArray:
        latents = self._model.v.posteriors(frames)[:, 0]
        outputs = self._state[:, 0]
        features = self._model.features(
            torch.from_numpy(latents), torch.from_numpy(outputs), reads_memory=self._reads_memory
        )
        actions = choose(self._weights, features.numpy())
        if self._reads_memory:
            self._state = run_in_fixed_batches(
                self._step, "cpu", latents, actions, self._state, size=BATCH
            )
        return actions

    def _step(self, latents: Tensor, actions: Tensor, state: Tensor) -> Tensor:
        before = state.transpose(0, 1).contiguous().split(1)
        after = self._model.m(latents[:, None], actions[:, None], before)[1]
        return torch.cat(after).transpose(0, 1)
