"""Reading TIFF. tifffile parses and decodes; the tiles are fetched here, by position."""

import itertools
import logging
import math
import re
import threading
from collections import OrderedDict
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import tifffile

from warpcli.arrays import Array, resolve_layout
from warpcli.errors import Notice, WarpError
from warpcli.files.exif import per_inch
from warpcli.files.jpeg import frame_pixels
from warpcli.files.raster import Meta, Raster, Region
from warpcli.files.raw import read_stored
from warpcli.limits import (
    MAX_ARCHIVE_ENTRIES,
    MAX_CACHE_BYTES,
    MAX_EXPANSION,
    MAX_PIXELS_PER_BYTE,
    check_pixels,
)
from warpcli.threads import parallel_map

_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _PALETTE, _SEPARATED, _YCBCR = 0, 1, 2, 3, 5, 6
_COLOURS = {_RGB: 3, _YCBCR: 3, _SEPARATED: 4}
_JPEG = (6, 7, 33007, 34892)
_LOSSLESS = {1: "none", 5: "lzw", 8: "deflate", 32946: "deflate", 32773: "packbits", 50000: "zstd"}
_EXPANSION = {"none": 1, "packbits": 64, "deflate": MAX_EXPANSION, "lzw": 4096, "zstd": 2**16}
_ALPHA: dict[int, Literal["associated", "straight"]] = {1: "associated", 2: "straight"}

_complaints = threading.local()


class _Complaints(logging.Filter):
    """Keeps what tifffile logs while this thread opens a file, in place of printing it."""

    def filter(self, record: logging.LogRecord) -> bool:
        heard = getattr(_complaints, "heard", None)
        if heard is not None:
            heard.append(record.getMessage())
        return heard is None


logging.getLogger("tifffile").addFilter(_Complaints())


class Reader(Raster):
    def _open(self) -> None:
        _complaints.heard = []
        try:
            self.pages = self._choose_pages()
            self._describe(self.pages[0])
            for page in self.pages:
                self._check_page(page)
        finally:
            del _complaints.heard
        self._cache: OrderedDict[tuple[int, int], Array] = OrderedDict()
        self._lock = threading.Lock()
        self._loading = [threading.Lock() for _ in range(64)]

    def _choose_pages(self) -> list[Any]:
        """The page that `FILE:N` names, or all that are like the first."""
        # These dialects make tifffile read every page at once, or work out pages that are absent.
        plain = dict.fromkeys(("is_lsm", "is_ndpi", "is_scanimage"), False)
        file = tifffile.TiffFile(self.source.stream(), **plain)
        pages: list[Any] = []
        seen: set[int] = set()
        for page in file.pages:
            if page.offset in seen:
                raise ValueError("its pages form a loop")
            if len(seen) == MAX_ARCHIVE_ENTRIES:
                raise WarpError(f"{self.name}: has over {MAX_ARCHIVE_ENTRIES:,} pages. Split it.")
            seen.add(page.offset)
            pages.append(page)
        if not pages or any("page offset" in text for text in _complaints.heard):
            raise ValueError("it is truncated, or a page is missing")
        if self.source.member is not None:
            return [pages[int(self._choose_member(list(map(str, range(len(pages)))), "page"))]]
        pages = [page for page in pages if not (page.is_reduced or page.is_mask)] or pages[:1]
        alike = [page for page in pages if _form(page) == _form(pages[0])]
        if len(alike) < len(pages):
            text = (
                "{count} TIFF page(s) differ from the first in size or type, and are left out. "
                "Name a page as FILE:N, from 0."
            )
            self.notices += (Notice("pages-left-out", text, len(pages) - len(alike)),)
        return alike

    def _describe(self, page: Any) -> None:
        planes, depth, height, width, samples = map(int, page.shaped)
        bits, photometric, channels = page.bitspersample, page.photometric, planes * samples
        if page.dtype is None or page.dtype.kind not in "biuf" or not isinstance(bits, int):
            raise self._unsupported("samples that are not plain real numbers")
        if depth != 1:
            raise self._unsupported("a volume in one page")
        decodes_to_rgb = photometric == _YCBCR and page.compression in _JPEG and planes == 1
        if photometric not in (0, 1, _RGB, _PALETTE, _SEPARATED) and not decodes_to_rgb:
            raise self._unsupported(f"the colour space {getattr(photometric, 'name', photometric)}")
        dtype = np.dtype(np.uint8 if page.dtype.kind == "b" else page.dtype)
        extra = page.extrasamples[-1:] if channels > _COLOURS.get(photometric, 1) else ()
        if not page.extrasamples and photometric == _RGB and channels == 4:
            extra = (2,)  # as OpenCV writes RGBA
        icc = page.tags.valueof(34675)
        meta = Meta(
            icc=icc if isinstance(icc, bytes) else None,
            resolution=_resolution(page),
            alpha=_ALPHA.get(extra[0]) if extra else None,
            cmyk=photometric == _SEPARATED and channels >= 4,
            bits=bits if bits in (1, 2, 4) else None,
            min_is_white=photometric == _WHITE_IS_ZERO and dtype.kind == "u",
            tiff_compression=_LOSSLESS.get(page.compression),
        )
        if dtype.kind == "u" and bits < 8 * dtype.itemsize and not meta.bits:
            meta = replace(meta, maxval=2**bits - 1)
        if photometric == _PALETTE:
            if channels != 1 or dtype.kind != "u" or bits > 16:
                raise self._unsupported("a palette with further channels")
            meta = replace(meta, palette=_palette(page.colormap), maxval=None)
        self.stored_shape = (len(self.pages), height, width, channels)
        orientation = page.tags.valueof(274, 1)
        self._describe_image(
            (height, width, channels),
            dtype,
            meta,
            orientation=orientation if isinstance(orientation, int) else 1,
            pages=len(self.pages),
        )
        self.streamable = self.orientation == 1
        if not _is_plain(page):
            self.chunk = _chunk_size(page)
        if channels == 1 and len(self.pages) > 1 and self.orientation == 1:
            self._restore_tensor(page.shaped_description or "")

    def _restore_tensor(self, description: str) -> None:
        """`tifffile.imwrite` cuts a tensor's last two axes into pages, and notes its shape."""
        noted = re.search(r'"shape": \[([\d, ]{1,80})\]', description)
        shape = tuple(map(int, re.findall(r"\d+", noted[1]))) if noted else ()
        if math.prod(shape) != math.prod(self.shape) or shape[-2:] != self.shape[1:3]:
            return
        if len(shape) == 4 or (len(shape) == 3 and shape[2] <= 4 < shape[0]):
            self.shape, self.layout, self.streamable = shape, resolve_layout(shape), False

    def _unsupported(self, what: str) -> WarpError:
        return WarpError(f"{self.name}: holds {what}. Export it as a grey, RGB or CMYK TIFF.")

    def _check_page(self, page: Any) -> None:
        """Hold a page's promises against the file, before anything is decoded."""
        planes, _, height, width, samples = map(int, page.shaped)
        rows, columns = _chunk_size(page)
        count = planes * -(-height // rows) * -(-width // columns)
        if min(len(page.dataoffsets), len(page.databytecounts)) < count:
            raise ValueError(f"it lists fewer than the {count:,} tiles or strips of its size")
        if min(*page.dataoffsets, *page.databytecounts) < 0:
            raise ValueError("a tile or strip has a negative place or size")
        self.source.require(max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))))
        needed = planes * height * width * samples * page.bitspersample // 8
        sparse = count > 1 and 0 in page.databytecounts
        if page.compression in _LOSSLESS and not sparse:
            self.source.require(needed // _EXPANSION[_LOSSLESS[page.compression]])
        self.source.require(height * width // MAX_PIXELS_PER_BYTE)
        if not _is_plain(page):
            nbytes = rows * columns * samples * self.dtype.itemsize
            check_pixels(self.name, rows * columns, nbytes, self.max_pixels)
            page.decode  # noqa: B018 (built here, since building it is not thread-safe)

    def _decode(self, threads: int) -> Array:
        values = self._assemble(tuple(slice(0, n) for n in self.stored_shape), threads, keep=False)
        return values if len(self.pages) > 1 else values.reshape(values.shape[1:])

    def _read_region(self, region: Region) -> Array:
        if self.layout == "nhwc":
            return self._assemble(region, 1, keep=True)
        channels = region[2] if self.layout == "hwc" else slice(0, 1)
        values = self._assemble((slice(0, 1), *region[:2], channels), 1, keep=True)[0]
        return values if self.layout == "hwc" else values[..., 0]

    def _assemble(self, region: Region, threads: int, *, keep: bool) -> Array:
        """An NHWC region. `keep` holds decoded chunks for the next one."""
        pages, y, x, channels = region
        shape = (*(part.stop - part.start for part in region[:3]), self.stored_shape[3])
        if shape[0] == 1 and _is_plain(self.pages[pages.start]):
            values = self._cut(pages.start, y, x)[None]
        else:
            values = np.empty(shape, self.dtype)
            for number, image in enumerate(values, pages.start):
                if _is_plain(self.pages[number]):
                    image[...] = self._cut(number, y, x)
                else:
                    self._fill(image, number, y, x, threads, keep)
        self._interpret(values)
        return values[..., channels]

    def _cut(self, number: int, y: slice, x: slice) -> Array:
        page = self.pages[number]
        planes, _, height, width, samples = page.shaped
        shape, stored = (
            (planes, height, width, samples),
            page.dtype.newbyteorder(page.parent.byteorder),
        )
        region = (slice(0, planes), y, x, slice(0, samples))
        values = read_stored(self.source, page.dataoffsets[0], shape, stored, region)
        return values[0] if planes == 1 else values[..., 0].transpose(1, 2, 0)

    def _fill(
        self, image: Array, number: int, y: slice, x: slice, threads: int, keep: bool
    ) -> None:
        planes, _, height, width, samples = self.pages[number].shaped
        rows, columns = _chunk_size(self.pages[number])
        down, across = -(-height // rows), -(-width // columns)

        def place(at: tuple[int, int, int]) -> None:
            plane, row, column = at
            index = (plane * down + row) * across + column
            chunk = (self._cached_chunk if keep else self._chunk)(number, index)
            (to_y, from_y), (to_x, from_x) = _overlap(y, row, rows), _overlap(x, column, columns)
            target = image[to_y, to_x, plane * samples : (plane + 1) * samples]
            if (part := chunk[from_y, from_x]).shape != target.shape:
                raise ValueError("a tile or strip is smaller than its place")
            target[...] = part

        touched = itertools.product(
            range(planes),
            range(y.start // rows, -(-y.stop // rows)),
            range(x.start // columns, -(-x.stop // columns)),
        )
        parallel_map(place, list(touched), threads)

    def _chunk(self, number: int, index: int) -> Array:
        page = self.pages[number]
        offset, count = page.dataoffsets[index], page.databytecounts[index]
        if not (offset and count):  # a sparse file leaves out its empty tiles
            empty = np.asarray(page.nodata).astype(self.dtype)
            return np.broadcast_to(empty, (*_chunk_size(page), page.shaped[4]))
        data = self.source.read(offset, count)
        if (
            page.compression in _JPEG
            and frame_pixels(data) > 4 * math.prod(_chunk_size(page)) + 2**20
        ):
            raise ValueError("a JPEG tile or strip is far larger than its place")
        chunk = page.decode(data, index, jpegtables=page.jpegtables, jpegheader=page.jpegheader)[0]
        return np.asarray(chunk[0])

    def _cached_chunk(self, number: int, index: int) -> Array:
        key = (number, index)
        with self._loading[hash(key) % len(self._loading)]:  # or two threads would decode it
            with self._lock:
                if key in self._cache:
                    self._cache.move_to_end(key)
                    return self._cache[key]
            chunk = self._chunk(number, index)
            page = self.pages[number]
            nbytes = math.prod(_chunk_size(page)) * page.shaped[4] * self.dtype.itemsize
            with self._lock:
                self._cache[key] = chunk
                while len(self._cache) > max(MAX_CACHE_BYTES // nbytes, page.shaped[0]):
                    self._cache.popitem(last=False)
        return chunk

    def _interpret(self, values: Array) -> None:
        """From stored samples to greys that rise from black."""
        meta = self.meta
        if meta.bits and meta.palette is None and self.dtype == np.uint8:
            values *= 255 // (2**meta.bits - 1)
        if meta.min_is_white:
            grey = values[..., 0]
            np.subtract(meta.maxval or np.iinfo(self.dtype).max, grey, out=grey)


def _form(page: Any) -> tuple[object, ...]:
    colours = page.colormap.tobytes() if page.photometric == _PALETTE else None
    return page.shaped, page.dtype, page.bitspersample, page.photometric, colours


def _is_plain(page: Any) -> bool:
    """Whether the page lies in the file as one array, from which any region can be cut."""
    whole_bytes = page.bitspersample == 8 * page.dtype.itemsize
    return bool(page.compression == 1 and whole_bytes and page.is_final and not page.is_tiled)


def _chunk_size(page: Any) -> tuple[int, int]:
    if page.is_tiled:
        return int(page.tilelength), int(page.tilewidth)
    return int(min(page.rowsperstrip or page.imagelength, page.imagelength)), int(page.imagewidth)


def _overlap(wanted: slice, index: int, size: int) -> tuple[slice, slice]:
    """Where chunk `index` meets a range: within the range, and within the chunk."""
    origin = index * size
    start, stop = max(wanted.start, origin), min(wanted.stop, origin + size)
    return slice(start - wanted.start, stop - wanted.start), slice(start - origin, stop - origin)


def _resolution(page: Any) -> tuple[float, float] | None:
    try:
        (x, per_x), (y, per_y) = page.tags.valueof(282), page.tags.valueof(283)
        return per_inch(x / per_x, y / per_y, page.tags.valueof(296, 2))
    except (TypeError, ValueError, ZeroDivisionError):
        return None


def _palette(colormap: Array) -> Array:
    """TIFF's colours have 16 bits, though some old writers put 8-bit ones there."""
    colours = colormap.reshape(3, -1).T.astype(np.uint16)
    return (colours if colours.max() < 256 else colours >> 8).astype(np.uint8)
