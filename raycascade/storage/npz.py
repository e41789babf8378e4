"""Plain .npz files, which any NumPy reads, and which hold no pickle."""

import io
import zipfile

import numpy as np

from raycascade.arrays import Arrays
from raycascade.errors import RaycascadeError
from raycascade.storage.files import Location, write_atomically


def read_npz(path: Location) -> Arrays:
    data = io.BytesIO(path.read_bytes())
    if not zipfile.is_zipfile(data):
        raise RaycascadeError(f"{path} is not a whole .npz file. Save it with numpy.savez.")
    data.seek(0)
    try:
        return {name: np.asarray(array) for name, array in np.load(data).items()}
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise RaycascadeError(f"{path} does not hold plain arrays: {error}") from None


def write_npz(path: Location, arrays: Arrays) -> None:
    data = io.BytesIO()
    np.savez(data, allow_pickle=False, **arrays)
    write_atomically(path, data.getbuffer())
