"""DINOv2, or another timm encoder: uint8 views in, pooled patch tokens out."""

import math
from collections.abc import Callable
from typing import Any

import safetensors.torch
import timm
import torch
from timm.models.vision_transformer import checkpoint_filter_fn
from torch import Tensor, nn
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2.functional import resize

from raycascade.arrays import FloatArray, Images
from raycascade.devices.batches import GPU_BATCH, CudaGraph, run_in_fixed_batches
from raycascade.devices.hardware import hardware_name, use_exact_arithmetic
from raycascade.devices.tiles import TiledFrames
from raycascade.encoders.spec import DEVICE_KEY, DINOV2, HARDWARE_KEY, EncoderSpec
from raycascade.errors import RaycascadeError
from raycascade.software import software


def _dinov2(spec: EncoderSpec, state: dict[str, Tensor]) -> Any:
    with torch.device("meta"):  # Random initialisation would take a second.
        model = timm.create_model(spec.name, img_size=spec.image_size)
    model.load_state_dict(checkpoint_filter_fn(state, model), assign=True)
    return model


def _other(spec: EncoderSpec, state: dict[str, Tensor]) -> Any:
    trained_on = timm.get_pretrained_cfg(spec.name).input_size[-1]
    size = {} if spec.image_size == trained_on else {"img_size": spec.image_size}
    return timm.create_model(spec.name, True, pretrained_cfg_overlay={"state_dict": state}, **size)


@torch.no_grad()
def _load(spec: EncoderSpec, weights: bytes) -> Any:
    state = {name: value.float() for name, value in safetensors.torch.load(weights).items()}
    try:
        return _dinov2(spec, state) if spec.name == DINOV2 else _other(spec, state)
    except RuntimeError as error:
        problem = " ".join(str(error).split())[:200]
        raise RaycascadeError(f"The weights do not fit {spec.name}: {problem}") from None


class Encoder:
    """Several threads may call it at once."""

    def __init__(self, spec: EncoderSpec, weights: bytes, device: str = "cpu") -> None:
        use_exact_arithmetic(device)
        self._spec, self._device, self._dtype = spec, device, getattr(torch, spec.precision)
        self._model = _load(spec, weights).to(device, self._dtype).eval()
        self._mean, self._deviation = (
            255 * torch.tensor(self._model.pretrained_cfg[key], device=device).view(3, 1, 1)
            for key in ("mean", "std")
        )
        self._features: Callable[[Tensor], Tensor] = self._pooled_tokens
        # Not every model can be recorded as a graph, and this one is known to be.
        if device == "cuda" and spec.name == DINOV2:
            shape = GPU_BATCH, 3, spec.image_size, spec.image_size
            example = torch.zeros(shape, dtype=torch.uint8, device=device)
            self._features = CudaGraph(self._pooled_tokens, example)

    @property
    def software(self) -> dict[str, str]:
        """All that changes its features, besides its spec."""
        where = {DEVICE_KEY: self._device, HARDWARE_KEY: hardware_name(self._device)}
        return software("torch", "torchvision", "timm") | where

    def __call__(self, views: Images | TiledFrames) -> FloatArray:
        """(..., height, width, 3) -> (..., pooled_grid², width of the model), in float32."""
        frames = views if isinstance(views, TiledFrames) else views.reshape(-1, *views.shape[-3:])
        features = run_in_fixed_batches(self._forward, self._device, frames)
        return features.reshape(*views.shape[:-3], *features.shape[1:])

    def _forward(self, views: Tensor) -> Tensor:
        size = [self._spec.image_size] * 2
        return self._features(resize(views.permute(0, 3, 1, 2), size, InterpolationMode.BICUBIC))

    def _pooled_tokens(self, images: Tensor) -> Tensor:
        normalised = (images - self._mean) / self._deviation
        grid = self._as_grid(self._model.forward_features(normalised.to(self._dtype)))
        pooled = nn.functional.adaptive_avg_pool2d(grid.float(), self._spec.pooled_grid)
        return pooled.flatten(2).transpose(1, 2)

    def _as_grid(self, features: object) -> Tensor:
        """(frames, channels, rows, columns), from any of timm's layouts."""
        if not isinstance(features, Tensor) or features.ndim < 3 or min(features.shape[1:]) < 3:
            raise RaycascadeError(f"{self._spec.name} gives no grid of features. Choose another.")
        if features.ndim == 3:  # Tokens: a square of patches, after any class or register tokens.
            side = math.isqrt(features.shape[1] - getattr(self._model, "num_prefix_tokens", 0))
            return features[:, -side * side :].transpose(1, 2).unflatten(2, (side, side))
        has_channels_first = features.shape[1] == self._model.num_features
        return features if has_channels_first else features.permute(0, 3, 1, 2)
