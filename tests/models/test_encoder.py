import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from safetensors.numpy import save_file

from raycascade.errors import RaycascadeError
from raycascade.models import encoder, timm_encoder
from raycascade.models.encoder_spec import DINOV2, EncoderSpec, load_weights
from raycascade.sims import PushT


@pytest.fixture(scope="module")
def views():
    simulator = PushT().simulator()
    return simulator.observe(simulator.checkpoint(np.arange(6)), np.empty((6, 1, 0, 2)))[:, 0]


@pytest.fixture(scope="module")
def reference(views):
    """Pillow and an untouched timm model, in float32."""
    model = timm.create_model(DINOV2, pretrained=True, img_size=224).eval()
    images = np.stack([Image.fromarray(view).resize((224, 224), Image.BICUBIC) for view in views])
    images = (images / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    with torch.no_grad():
        tokens = model.forward_features(torch.tensor(images).float().permute(0, 3, 1, 2))
    return tokens[:, 1:].view(6, 4, 4, 4, 4, 384).mean((2, 4)).flatten(1, 2).numpy()


def make(weights, precision):
    spec = EncoderSpec(weights_sha256=weights.sha256, precision=precision)
    return encoder.Encoder(spec, weights.data)


@pytest.mark.parametrize(
    ("precision", "way", "tolerance"),
    [
        ("float32", "fused", 0.01),
        ("float32", "plain", 0.01),
        ("bfloat16", "fused", 0.1),
        ("bfloat16", "compiled", 0.04),
    ],
)
def test_features_match_timm(weights, views, reference, monkeypatch, precision, way, tolerance):
    if way != "compiled":
        monkeypatch.setattr(encoder, "is_compiled", lambda *_: False)
    elif not encoder.is_compiled(weights.spec(precision), "cpu"):
        pytest.skip("needs AVX-512 bfloat16")
    if precision == "float32":
        monkeypatch.setattr(timm_encoder, "fusing_pays", lambda _: way == "fused")
    features = make(weights, precision)(views)
    assert (features.shape, features.dtype) == ((6, 16, 384), np.float32)
    # Against the differences between frames, since all frames are mostly alike.
    signal = np.linalg.norm(reference - reference.mean(axis=0))
    assert np.linalg.norm(features - reference) < tolerance * signal


def test_a_frame_s_features_do_not_depend_on_its_batch(weights, views):
    encode = make(weights, "bfloat16")
    assert np.array_equal(encode(views[::-1][:4].copy())[::-1], encode(views)[2:])
    with ThreadPoolExecutor(3) as threads:
        assert np.array_equal(list(threads.map(encode, views)), encode(views))


def test_a_kernel_gives_the_same_bits_when_new_and_from_the_cache(weights, tmp_path):
    if not encoder.is_compiled(weights.spec("bfloat16"), "cpu"):
        pytest.skip("needs AVX-512 bfloat16")
    code = (
        "import pathlib, sys, numpy\n"
        "from raycascade.models.compiled_dinov2 import CompiledDinov2\n"
        "views = numpy.random.default_rng(0).integers(0, 255, (1, 96, 96, 3), numpy.uint8)\n"
        "features = CompiledDinov2(pathlib.Path(sys.argv[1]).read_bytes())(views)\n"
        "sys.stdout.buffer.write(features.tobytes())"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", code, weights.path]
    new, cached = (subprocess.check_output(command, env=environment) for _ in range(2))
    assert len(new) == 16 * 384 * 4
    assert new == cached


def test_a_local_weights_file_has_the_same_identity(weights, tmp_path):
    (tmp_path / "copy.safetensors").write_bytes(weights.data)
    assert load_weights(tmp_path / "copy.safetensors").sha256 == weights.sha256


def test_other_files_are_not_taken_for_weights(weights, tmp_path):
    save_file({"other": np.zeros(3)}, tmp_path / "other")
    (tmp_path / "truncated").write_bytes(weights.data[:100_000])
    for name in ("other", "truncated"):
        with pytest.raises(RaycascadeError, match=r"is not the model\.safetensors"):
            load_weights(tmp_path / name)
