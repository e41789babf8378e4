"""DINOv2, or another timm encoder: uint8 views in, pooled patch tokens out."""

from collections.abc import Callable

from raycascade.arrays import FloatArray, Images
from raycascade.models.encoder_spec import DINOV2_SHA256, EncoderSpec
from raycascade.models.hardware import best_precision


def is_compiled(spec: EncoderSpec, device: str) -> bool:
    """Whether raycascade's own kernel runs it, which needs neither torch nor timm."""
    usual = EncoderSpec(weights_sha256=DINOV2_SHA256, precision="bfloat16")
    return device == "cpu" and spec == usual and best_precision("cpu") == "bfloat16"


class Encoder:
    def __init__(self, spec: EncoderSpec, weights: bytes, device: str = "cpu") -> None:
        self._encode: Callable[[Images], FloatArray]
        self.libraries: tuple[str, ...]
        if is_compiled(spec, device):
            from raycascade.models.compiled_dinov2 import CompiledDinov2

            self._encode, self.libraries = CompiledDinov2(weights), ("pillow",)
        else:
            from raycascade.models.timm_encoder import TimmEncoder

            self._encode = TimmEncoder(spec, weights, device)
            self.libraries = ("torch", "torchvision", "timm")

    def __call__(self, views: Images) -> FloatArray:
        """(..., height, width, 3) -> (..., pooled_grid², width of the model), in float32."""
        features = self._encode(views.reshape(-1, *views.shape[-3:]))
        return features.reshape(*views.shape[:-3], *features.shape[1:])
