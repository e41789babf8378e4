"""Any timm encoder, run by torch."""

import math
from typing import Any

import safetensors.torch
import timm
import torch
from timm.models.vision_transformer import checkpoint_filter_fn
from torch import Tensor, nn
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2.functional import resize

from raycascade.arrays import FloatArray, Images
from raycascade.errors import RaycascadeError
from raycascade.models.encoder_spec import DINOV2, EncoderSpec
from raycascade.models.fused_block import FusedBlock, fusing_pays
from raycascade.models.inference import run_in_fixed_batches


def _dinov2(spec: EncoderSpec, state: dict[str, Tensor]) -> Any:
    with torch.device("meta"):  # Random initialisation would take a second.
        model = timm.create_model(spec.name, img_size=spec.image_size)
    model.load_state_dict(checkpoint_filter_fn(state, model), assign=True)
    return model


def _other(spec: EncoderSpec, state: dict[str, Tensor]) -> Any:
    trained_on = timm.get_pretrained_cfg(spec.name).input_size[-1]
    size = {} if spec.image_size == trained_on else {"img_size": spec.image_size}
    return timm.create_model(spec.name, True, pretrained_cfg_overlay={"state_dict": state}, **size)


class TimmEncoder:
    @torch.no_grad()
    def __init__(self, spec: EncoderSpec, weights: bytes, device: str = "cpu") -> None:
        self._spec, self._device, self._dtype = spec, device, getattr(torch, spec.precision)
        state = {name: value.float() for name, value in safetensors.torch.load(weights).items()}
        try:
            model = _dinov2(spec, state) if spec.name == DINOV2 else _other(spec, state)
        except RuntimeError as error:
            problem = " ".join(str(error).split())[:200]
            raise RaycascadeError(f"The weights do not fit {spec.name}: {problem}") from None
        if spec.name == DINOV2 and device == "cpu" and fusing_pays(self._dtype):
            tokens = model.pos_embed.shape[1]
            model.blocks = nn.Sequential(
                *(FusedBlock(block, self._dtype, tokens) for block in model.blocks)
            )
        self._model = model.to(device, self._dtype).eval()
        self._mean, self._deviation = (
            255 * torch.tensor(model.pretrained_cfg[key], device=device).view(3, 1, 1)
            for key in ("mean", "std")
        )

    def __call__(self, views: Images) -> FloatArray:
        return run_in_fixed_batches(self._forward, self._device, views)

    def _forward(self, views: Tensor) -> Tensor:
        size = [self._spec.image_size] * 2
        images = resize(views.permute(0, 3, 1, 2), size, InterpolationMode.BICUBIC)
        images = ((images - self._mean) / self._deviation).to(self._dtype)
        grid = self._model.forward_features(images)
        if not isinstance(grid, Tensor) or grid.ndim < 3 or min(grid.shape[1:]) < 3:
            raise RaycascadeError(f"{self._spec.name} gives no grid of features. Choose another.")
        grid = grid.float()
        if grid.ndim == 3:  # Tokens: a square of patches, after any class or register tokens.
            side = math.isqrt(grid.shape[1] - getattr(self._model, "num_prefix_tokens", 0))
            grid = grid[:, -side * side :].transpose(1, 2).unflatten(2, (side, side))
        elif grid.shape[1] != self._model.num_features:  # Channels come last.
            grid = grid.permute(0, 3, 1, 2)
        pooled = nn.functional.adaptive_avg_pool2d(grid, self._spec.pooled_grid)
        return pooled.flatten(2).transpose(1, 2)
