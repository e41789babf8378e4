"""An encoder's identity and weights. Free of torch, so that the driver starts quickly."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from safetensors import SafetensorError, safe_open

from raycascade.devices.hardware import Precision
from raycascade.errors import RaycascadeError
from raycascade.records import Record, Sha256, sha256

DINOV2 = "vit_small_patch14_dinov2.lvd142m"
_HUB_REVISION = "4610ca143709d58a633b6397a74412c2c3842454"
DINOV2_SHA256 = "04d27f3400d059fc0cfd7d17dd1909a75bf3ea8fb3eeb48b97cb99e57ee20081"
TOKEN_SHAPE = (16, 384)
# In a bank's record of its software.
DEVICE_KEY, HARDWARE_KEY = "encoder_device", "encoder_hardware"
_LONGEST_TIMEOUT_S = 86_400
_LAST_TENSOR = "blocks.11.ls2.gamma"


class EncoderSpec(Record):
    """Features are comparable only between banks whose specs are equal."""

    library: Literal["timm"] = "timm"
    name: str = DINOV2
    weights_sha256: Sha256
    precision: Precision
    image_size: int = 224
    pooled_grid: int = 4


@dataclass(frozen=True)
class Weights:
    data: bytes
    sha256: str
    name: str
    path: Path

    def spec(self, precision: Precision) -> EncoderSpec:
        return EncoderSpec(
            name=self.name,
            weights_sha256=self.sha256,
            precision=precision,
            image_size=_image_size(self.name),
        )


def _image_size(name: str) -> int:
    """The size that it was trained on, but for DINOv2's costly 518."""
    return 224 if "dinov2" in name else _timm_settings(name).input_size[-1]


def _timm_settings(name: str) -> Any:
    import timm

    if name not in timm.list_pretrained():
        tags = timm.list_pretrained(f"{name}.*")[:3]
        hint = f"Add its tag, as in {', '.join(tags)}" if tags else "See timm.list_pretrained()"
        raise RaycascadeError(f"'{name}' is not one of timm's pretrained models. {hint}.")
    return timm.get_pretrained_cfg(name)


def token_shape(name: str) -> tuple[int, int]:
    if name == DINOV2:
        return TOKEN_SHAPE

    import timm
    import torch

    _timm_settings(name)
    with torch.device("meta"):
        return TOKEN_SHAPE[0], timm.create_model(name).num_features


def load_weights(path: Path | None, name: str = DINOV2) -> Weights:
    """An encoder's weights, from `path` or else from the Hugging Face cache, downloaded once."""
    if name != DINOV2:
        _timm_settings(name)
    path = path or _download(name)
    if not path.is_file():
        raise RaycascadeError(f"The weights file {path} does not exist.")
    try:
        with safe_open(path, "numpy") as file:
            fits = name != DINOV2 or file.get_slice(_LAST_TENSOR).get_shape() == [TOKEN_SHAPE[1]]
    except SafetensorError:
        fits = False
    if not fits:
        raise RaycascadeError(f"{path} is not the model.safetensors of timm/{name}.")
    data = path.read_bytes()
    return Weights(data, sha256(data), name, path.absolute())


def _download(name: str) -> Path:
    from unittest.mock import patch

    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    # hf_hub_download goes online even when it has the file.
    source = f"timm/{name}", "model.safetensors"
    revision = _HUB_REVISION if name == DINOV2 else None
    cached = try_to_load_from_cache(*source, revision=revision)
    if isinstance(cached, str):
        return Path(cached)
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    # A timeout of years, as is set for some mirrors, overflows in the hub client's sockets.
    timeout = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_TIMEOUT_S)
    try:
        with patch.object(constants, "HF_HUB_ETAG_TIMEOUT", timeout):
            return Path(hf_hub_download(*source, revision=revision))
    except Exception as error:  # The hub client passes on its HTTP library's errors too.
        raise RaycascadeError(
            f"Could not get the encoder's weights ({str(error).splitlines()[0].rstrip('.')}). "
            f"Download model.safetensors from huggingface.co/timm/{name} and give it with "
            "--weights FILE."
        ) from None
