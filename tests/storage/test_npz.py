import io
import zipfile

import numpy as np
import pytest

from raycascade import RaycascadeError
from raycascade.sims.requests import make_world
from raycascade.storage import npz
from tests.edits import inflate


def test_a_bomb_is_not_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(npz, "MAX_NPZ_BYTES", 10**6)
    np.savez_compressed(path := tmp_path / "a.npz", zeros=np.zeros(10**6))
    with pytest.raises(RaycascadeError, match="once unpacked, is over the limit of 1 MB"):
        npz.read_npz(path)


def test_a_huge_file_is_not_read(tmp_path):
    inflate(path := tmp_path / "a.npz")
    with pytest.raises(RaycascadeError, match="over the limit of 4 GB"):
        npz.read_npz(path)


@pytest.mark.parametrize("kind", ["<f8", "|V0"])
def test_a_header_cannot_claim_any_shape(tmp_path, kind):
    header = {"descr": kind, "fortran_order": False, "shape": (10**15,)}
    np.lib.format.write_array_header_1_0(data := io.BytesIO(), header)
    with zipfile.ZipFile(path := tmp_path / "a.npz", "w") as archive:
        archive.writestr("a.npy", data.getvalue())
    with pytest.raises(RaycascadeError, match="does not hold plain arrays"):
        npz.read_npz(path)


def test_no_changed_byte_changes_an_array(tmp_path):
    np.savez_compressed(path := tmp_path / "a.npz", a=np.arange(9))
    whole = path.read_bytes()
    for place, byte in enumerate(whole):
        path.write_bytes(whole[:place] + bytes([byte ^ 0x41]) + whole[place + 1 :])
        try:
            arrays = npz.read_npz(path)
        except RaycascadeError:
            continue
        assert all(array.tolist() == list(range(9)) for array in arrays.values())


def test_a_history_of_absurd_length_is_refused(tmp_path):
    np.savez(path := tmp_path / "a.npz", seeds=[1], history=np.zeros((1, 10_001, 2)))
    with pytest.raises(RaycascadeError, match="less than or equal to 10000"):
        make_world("pusht", {"starts": path}, "a test")
