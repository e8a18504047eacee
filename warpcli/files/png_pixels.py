"""A PNG's picture: row filters and deflate."""

import imagecodecs
import numpy as np

from warpcli.arrays import Array, DType
from warpcli.files.raster import WriteOptions


def has_core() -> bool:
    return False


def decode(stream: bytes | memoryview, shape: tuple[int, int, int], dtype: DType) -> Array:
    raise NotImplementedError


def decode_with_libpng(data: bytes) -> Array:
    return np.asarray(imagecodecs.png_decode(data))


def encode(image: Array, options: WriteOptions) -> list[bytes]:
    rows = (
        np.ascontiguousarray(image, image.dtype.newbyteorder(">"))
        .view(np.uint8)
        .reshape(len(image), -1)
    )
    filtered = np.full((len(rows), rows.shape[1] + 1), 2, np.uint8)
    filtered[0, 1:] = rows[0]
    np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
    return [imagecodecs.deflate_encode(filtered, 1)]
