from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from safetensors.numpy import save_file

from raycascade.devices.hardware import best_precision
from raycascade.encoders.encoder import Encoder
from raycascade.encoders.spec import DINOV2, EncoderSpec, load_weights
from raycascade.errors import RaycascadeError
from raycascade.worlds.pusht.world import PushT


@pytest.fixture(scope="module")
def views():
    simulator = PushT().simulator()
    return simulator.observe(simulator.checkpoint(np.arange(6)), np.empty((6, 1, 0, 2)))[:, 0]


@pytest.fixture(scope="module")
def reference(views, weights):
    """Pillow and an untouched timm model, in float32."""
    local = {"file": weights.path}
    model = timm.create_model(DINOV2, True, pretrained_cfg_overlay=local, img_size=224).eval()
    images = np.stack([Image.fromarray(view).resize((224, 224), Image.BICUBIC) for view in views])
    images = (images / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    with torch.no_grad():
        tokens = model.forward_features(torch.tensor(images).float().permute(0, 3, 1, 2))
    return tokens[:, 1:].view(6, 4, 4, 4, 4, 384).mean((2, 4)).flatten(1, 2).numpy()


def make(weights, precision):
    spec = EncoderSpec(weights_sha256=weights.sha256, precision=precision)
    return Encoder(spec, weights.data)


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 0.01), ("bfloat16", 0.15)])
@pytest.mark.slow
def test_features_match_timm(weights, views, reference, precision, tolerance):
    features = make(weights, precision)(views)
    assert (features.shape, features.dtype) == ((6, 16, 384), np.float32)
    # Against the differences between frames, since all frames are mostly alike.
    signal = np.linalg.norm(reference - reference.mean(axis=0))
    assert np.linalg.norm(features - reference) < tolerance * signal


def test_a_frame_s_features_do_not_depend_on_its_batch(weights, views):
    encode = make(weights, best_precision("cpu"))
    assert np.array_equal(encode(views[::-1][:4].copy())[::-1], encode(views)[2:])
    with ThreadPoolExecutor(3) as threads:
        assert np.array_equal(list(threads.map(encode, views)), encode(views))


def test_a_local_weights_file_has_the_same_identity(weights, tmp_path):
    (tmp_path / "copy.safetensors").write_bytes(weights.data)
    assert load_weights(tmp_path / "copy.safetensors").sha256 == weights.sha256


def test_other_files_are_not_taken_for_weights(weights, tmp_path):
    save_file({"other": np.zeros(3)}, tmp_path / "other")
    (tmp_path / "truncated").write_bytes(weights.data[:100_000])
    for name in ("other", "truncated"):
        with pytest.raises(RaycascadeError, match=r"is not the model\.safetensors"):
            load_weights(tmp_path / name)
