"""The same work as a bank build, written the plain way: pymunk or gym-pusht, Pillow and timm."""

import os
import time
from collections.abc import Callable
from functools import cache

import numpy as np
from gym_pusht.envs import PushTEnv

from raycascade.encoders.spec import load_weights
from tools.benchmarks import pymunk_peer

BATCH, GPU_BATCH = 8, 64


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


@cache
def _camera() -> PushTEnv:
    return PushTEnv(obs_type="pixels", observation_width=512, observation_height=512)


def pusht_sample(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A frame from gym-pusht, and outcomes from the plain pymunk loop."""
    frame, info = _camera().reset(seed=seed)
    x, y = np.round(info["block_pose"][:2]).astype(int)
    padded = np.pad(frame, ((160, 160), (160, 160), (0, 0)), mode="edge")
    return padded[y : y + 320, x : x + 320].copy(), np.array(pymunk_peer.outcomes(seed))


def encoded_rate(first_seed: int, states: int, precision: str, threads: int) -> float:
    return script_rate(pusht_sample, first_seed, states, precision, threads)


def _dinov2():
    import timm

    file = {"file": os.environ.get("RAYCASCADE_WEIGHTS") or str(load_weights(None).path)}
    name = "vit_small_patch14_dinov2.lvd142m"
    return timm.create_model(name, True, pretrained_cfg_overlay=file, img_size=224).eval()


def _pooled(model, images):
    tokens = model.forward_features(images)[:, 1:].float()
    return tokens.view(-1, 4, 4, 4, 4, 384).mean((2, 4)).cpu()


class Samples:
    def __getitem__(self, seed):
        return pusht_sample(seed)


def gpu_script_rate(first_seed: int, states: int, processes: int) -> float:
    """A DataLoader's processes simulate and draw, and one GPU resizes and encodes in bfloat16."""
    import torch
    from torchvision.transforms.v2 import functional

    seeds = range(first_seed, first_seed + states + processes * GPU_BATCH)
    loader = torch.utils.data.DataLoader(
        Samples(), GPU_BATCH, sampler=seeds, num_workers=processes, pin_memory=True
    )
    model = _dinov2().to("cuda", torch.bfloat16)
    mean, deviation = (model.pretrained_cfg[key] for key in ("mean", "std"))
    with torch.inference_mode():
        for index, (views, _) in enumerate(loader, 1):
            images = views.to("cuda", non_blocking=True).permute(0, 3, 1, 2)
            images = functional.resize(images, [224, 224], functional.InterpolationMode.BICUBIC)
            _pooled(model, functional.normalize(images / 255, mean, deviation).bfloat16())
            if index == processes:  # Each process has started, and given its first batch.
                started = time.perf_counter()
    return states / (time.perf_counter() - started)


def script_rate(
    sample: Callable[[int], tuple[np.ndarray, list]],
    first_seed: int,
    states: int,
    precision: str,
    threads: int,
) -> float:
    """States per second, after imports, loading and a first batch. A sample is (view, outcomes)."""
    import torch
    from PIL import Image

    torch.set_num_threads(threads)
    dtype = getattr(torch, precision)
    model = _dinov2().to(dtype)
    mean, deviation = (np.float32(model.pretrained_cfg[key]) for key in ("mean", "std"))

    def prepared(view: np.ndarray) -> np.ndarray:
        resized = Image.fromarray(view).resize((224, 224), Image.BICUBIC)
        return (np.asarray(resized, np.float32) / 255 - mean) / deviation

    @torch.inference_mode()
    def batch(start: int) -> tuple[tuple, torch.Tensor]:
        views, finals = zip(*map(sample, range(start, start + BATCH)), strict=True)
        images = torch.from_numpy(np.stack([prepared(view) for view in views])).permute(0, 3, 1, 2)
        return finals, _pooled(model, images.to(dtype))

    batch(first_seed)
    starts, started = range(first_seed, first_seed + states, BATCH), time.perf_counter()
    for start in starts:
        batch(start)
    return BATCH * len(starts) / (time.perf_counter() - started)
