"""Plain .npz files, which any NumPy reads, and which hold no pickle."""

import io
import zipfile

import numpy as np

from raycascade.arrays import Arrays
from raycascade.errors import RaycascadeError
from raycascade.storage.files import Location, read_limited, require_size, write_atomically

MAX_NPZ_BYTES = 4 * 10**9


def read_npz(path: Location) -> Arrays:
    data = io.BytesIO(read_limited(path, MAX_NPZ_BYTES))
    try:
        if not zipfile.is_zipfile(data):
            raise RaycascadeError(f"{path} is not a whole .npz file. Save it with numpy.savez.")
        # zipfile unpacks no more than an entry declares.
        unpacked = sum(entry.file_size for entry in zipfile.ZipFile(data).infolist())
        require_size(f"{path}, once unpacked,", unpacked, MAX_NPZ_BYTES)
        data.seek(0)
        arrays = {name: np.asarray(array) for name, array in np.load(data).items()}
        if any(array.size > array.nbytes for array in arrays.values()):
            raise ValueError("its items have no size")  # So any number of them fit in a file.
    except RaycascadeError:
        raise
    except Exception as error:  # zipfile, its codecs and NumPy's header parser share no error type.
        raise RaycascadeError(f"{path} does not hold plain arrays: {error}") from None
    return arrays


def write_npz(path: Location, arrays: Arrays) -> None:
    data = io.BytesIO()
    np.savez(data, allow_pickle=False, **arrays)
    write_atomically(path, data.getbuffer())
