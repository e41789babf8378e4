"""The same work as a bank build, written the plain way: pymunk or gym-pusht, Pillow and timm."""

import os
import time
from collections.abc import Callable

import numpy as np
from gym_pusht.envs import PushTEnv

from tools.benchmarks import pymunk_peer

BATCH = 8


def outcomes(env: PushTEnv, seed: int) -> list[np.ndarray]:
    finals = []
    for offset in pymunk_peer.OFFSETS:
        _, info = env.reset(seed=seed)
        target = np.clip(info["block_pose"][:2] + offset, 5, 507)
        for _ in range(30):
            *_, info = env.step(target)
        finals.append(np.r_[info["pos_agent"], info["block_pose"]])
    return finals


def physics_rate(first_seed: int, states: int) -> float:
    env = PushTEnv()
    started = time.perf_counter()
    for seed in range(first_seed, first_seed + states):
        outcomes(env, seed)
    return states / (time.perf_counter() - started)


def encoded_rate(
    first_seed: int, states: int, precision: str, threads: int, device: str = "cpu"
) -> float:
    """Outcomes from the plain pymunk loop, and frames from gym-pusht."""
    camera = PushTEnv(obs_type="pixels", observation_width=512, observation_height=512)

    def sample(seed: int) -> tuple[np.ndarray, list]:
        frame, info = camera.reset(seed=seed)
        x, y = np.round(info["block_pose"][:2]).astype(int)
        padded = np.pad(frame, ((160, 160), (160, 160), (0, 0)), mode="edge")
        return padded[y : y + 320, x : x + 320], pymunk_peer.outcomes(seed)

    return script_rate(sample, first_seed, states, precision, threads, device)


def script_rate(
    sample: Callable[[int], tuple[np.ndarray, list]],
    first_seed: int,
    states: int,
    precision: str,
    threads: int,
    device: str = "cpu",
) -> float:
    """States per second, after imports, loading and a first batch. A sample is (view, outcomes)."""
    import timm
    import torch
    from PIL import Image

    torch.set_num_threads(threads)
    dtype = getattr(torch, precision)
    file = {"file": path} if (path := os.environ.get("RAYCASCADE_WEIGHTS")) else None
    model = timm.create_model(
        "vit_small_patch14_dinov2.lvd142m", True, pretrained_cfg_overlay=file, img_size=224
    )
    model = model.eval().to(device, dtype)
    mean, deviation = (np.float32(model.pretrained_cfg[key]) for key in ("mean", "std"))

    def prepared(view: np.ndarray) -> np.ndarray:
        resized = Image.fromarray(view).resize((224, 224), Image.BICUBIC)
        return (np.asarray(resized, np.float32) / 255 - mean) / deviation

    @torch.inference_mode()
    def batch(start: int) -> tuple[tuple, torch.Tensor]:
        views, finals = zip(*map(sample, range(start, start + BATCH)), strict=True)
        images = torch.from_numpy(np.stack([prepared(view) for view in views])).permute(0, 3, 1, 2)
        tokens = model.forward_features(images.to(device, dtype))[:, 1:].float()
        return finals, tokens.view(-1, 4, 4, 4, 4, 384).mean((2, 4)).cpu()

    batch(first_seed)
    starts, started = range(first_seed, first_seed + states, BATCH), time.perf_counter()
    for start in starts:
        batch(start)
    return BATCH * len(starts) / (time.perf_counter() - started)
