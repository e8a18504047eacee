"""Every limit on what warpcli reads. Each is checked before the memory is allocated."""

from warpcli.errors import WarpError

MAX_PIXELS = 2**30
"""Pixels decoded into memory at once (N x H x W). `--max-pixels` moves it."""

MAX_BYTES_PER_PIXEL = 16
"""An array may take this many bytes for each pixel of the limit, whatever its channels."""

MAX_HEADER_BYTES = 100 * 2**20
"""A file's header: the JSON of a `.safetensors` file, a model's index, an ICC profile."""

MAX_NPY_HEADER_BYTES = 2**16
"""The header of a `.npy` file, which NumPy keeps near 128 bytes."""

MAX_MAP_TEXT_BYTES = 2**30
"""Maps written as text in OpenCV's FileStorage, which take about 35 bytes a pixel."""

MAX_CONFIG_BYTES = 16 * 2**20
"""A suite, a calibration or a model's `config.json`."""

MAX_ARCHIVE_ENTRIES = 100_000
"""Arrays in an `.npz` file, and pages in a TIFF."""

MAX_EXPANSION = 1100
"""Decoded bytes for each stored byte of deflate data, which cannot exceed 1032."""

MAX_PIXELS_PER_BYTE = 2**20
"""For each byte of a TIFF, whose empty tiles take no room and which is streamed past the limit."""

MAX_CACHE_BYTES = 128 * 2**20
"""Decoded tiles or strips that a streamed TIFF keeps, unless a single one is larger."""

MAX_JPEG_SCANS = 1000
"""Each is a pass over the whole picture. Encoders write about ten."""

MAX_NESTING = 64
"""Depth of a JSON, YAML, XML or TOML document."""

MAX_ALIASES = 32
"""Aliases in a YAML document: each can multiply its size."""


def check_pixels(name: object, pixels: int, nbytes: int, max_pixels: int = MAX_PIXELS) -> None:
    """Refuse an array of `pixels` pixels and `nbytes` bytes that is past the limit."""
    needed = max(pixels, -(-nbytes // MAX_BYTES_PER_PIXEL))
    if needed > max_pixels:
        raise WarpError(
            f"{name}: {pixels:,} pixels in {nbytes:,} bytes are past the limit of {max_pixels:,} "
            f"pixels in memory. If the size is right, pass --max-pixels {needed}."
        )
