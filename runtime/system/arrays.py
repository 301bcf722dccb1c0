"""Arrays by name: joining them, and storing them."""

import io
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors.numpy

from mote_edge.runtime.system.types import Arrays


def join_arrays(parts: Sequence[Arrays]) -> Arrays:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def pack_arrays(arrays: Arrays) -> bytes:
    """Give the bytes of an .npz file, which depend on the arrays alone."""
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)  # type: ignore[arg-type]
    return buffer.getvalue()


def read_arrays(file: Path | io.BytesIO) -> Arrays:
    """Raises `ValueError` for anything but a file of `pack_arrays`."""
    try:
        with np.load(file, allow_pickle=False) as arrays:
            if any(member.compress_type != zipfile.ZIP_STORED for member in arrays.zip.infolist()):
                raise ValueError("it is compressed")  # and so could unpack to any size
            return dict(arrays)
    except (EOFError, zipfile.BadZipFile) as error:
        raise ValueError(error) from error


def packed(arrays: Arrays) -> bytes:
    """Give arrays with a checksum, in a form that is far quicker to read than an .npz file."""
    data = safetensors.numpy.save({name: np.ascontiguousarray(each) for name, each in arrays.items()})
    return data + zlib.crc32(data).to_bytes(4, "little")


def unpacked(blob: bytes) -> Arrays | None:
    """Give None for arrays that are damaged."""
    data = blob[:-4]
    return (
        safetensors.numpy.load(data) if data and zlib.crc32(data).to_bytes(4, "little") == blob[-4:] else None
    )
