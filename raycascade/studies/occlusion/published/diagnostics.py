"""How well V reconstructs and M predicts, on held-out episodes."""

from typing import Any

import numpy as np
import torch

from raycascade.arrays import Arrays, FloatArray
from raycascade.studies.occlusion.published.autoencoder import Autoencoder, Footage, sampled
from raycascade.studies.occlusion.published.memory import Memory
from raycascade.training.loop import seeded
from raycascade.worlds.occlusion.geometry import FRAME_SIZE, RADIUS, Band
from raycascade.worlds.occlusion.render import BALL_PIXELS, HIDDEN, ball_in_rows, visible_share

_PROBE_EPISODES, _PROBE_PENALTY = 200, 1.0


def reconstruction(weights: Arrays, episodes: Arrays, band: Band) -> dict[str, Any]:
    """`ball_found` is the share of frames with half a ball whose copy has half of that nearby."""
    network = Autoencoder.from_arrays(weights)
    errors, balls, nats = [], [], []
    for frames in Footage.of([(episodes, band)]).chunks():
        mean, log_variance = network.posteriors(frames).swapaxes(0, 1)
        copies = network.pictures(mean)
        errors.append(np.square((copies.astype(np.float32) - frames) / 255).mean(axis=(1, 2, 3)))
        in_frames = ball_in_rows(frames, 0, FRAME_SIZE, False)
        in_copies = ball_in_rows(copies, 0, FRAME_SIZE, False)
        balls.append(np.stack([in_frames, in_copies], axis=1))
        nats.append((mean**2 + np.exp(log_variance) - 1 - log_variance).sum(axis=1) / 2)
    sums = np.concatenate(balls)  # (frames, frame and copy, area and sums of x and y)
    sums = sums[sums[:, 0, 0] > BALL_PIXELS / 2]
    places = sums[..., 1:] / np.maximum(sums[..., :1], 1e-9)
    distances = np.linalg.norm(places[:, 1] - places[:, 0], axis=1)
    found = (sums[:, 1, 0] > sums[:, 0, 0] / 2) & (distances < RADIUS / 2)
    return {
        "band": list(band),
        "mse": float(np.concatenate(errors).mean()),
        "kl": float(np.concatenate(nats).mean()),
        "ball_found": float(found.mean()) if len(found) else None,
        "ball_error": float(np.median(distances[found])) if found.any() else None,
    }


def prediction(weights: Arrays, train: Arrays, held_out: Arrays, band: Band) -> dict[str, Any]:
    """Over whole episodes. The probe is a ridge regression from M's output to the hidden x."""
    network = Memory.from_arrays(weights)

    def run(data: Arrays) -> tuple[torch.Tensor, torch.Tensor, FloatArray, FloatArray]:
        latents = sampled(torch.tensor(data["posteriors"]))
        outputs = network(latents[:, :-1], torch.tensor(data["actions"]))[0]
        hidden = visible_share(data["position"][..., 1], band) < HIDDEN
        inputs = np.pad(outputs.double().numpy()[hidden], ((0, 0), (0, 1)), constant_values=1)
        return latents, outputs, inputs, data["position"][hidden, 0]

    with seeded(0), torch.inference_mode():
        *_, inputs, hidden_x = run({name: rows[:_PROBE_EPISODES] for name, rows in train.items()})
        gram = inputs.T @ inputs + _PROBE_PENALTY * np.eye(inputs.shape[1])
        probe = np.linalg.solve(gram, inputs.T @ hidden_x)
        latents, outputs, inputs, hidden_x = run(held_out)
        return {
            "nll": network.surprise(outputs, latents.diff(dim=1)).item(),
            "reward_r2": _explained(network.events(outputs)[..., 1].numpy(), held_out["reward"]),
            "hidden_x_r2": _explained(inputs @ probe, hidden_x),
        }


def _explained(predicted: FloatArray, true: FloatArray) -> float | None:
    return float(1 - np.square(predicted - true).mean() / true.var()) if true.size > 1 else None
