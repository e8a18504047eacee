"""The native twin of the NumPy model: shares a tile among threads, and runs a program on it."""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from warpcli.arrays import Array, Box, cast
from warpcli.engines import npu
from warpcli.engines.program import Program
from warpcli.engines.stages import Counts
from warpcli.engines.window import Window
from warpcli.native import warp as core
from warpcli.threads import parallel_map

STAGED_ELEMENTS = 2**22
"""Images that need a converted copy are taken in batches of about this size."""
TASK_ELEMENTS = 2**24
"""Keeps each call short, so that Ctrl-C is heard."""
THREAD_ELEMENTS = 2**16
"""Less work than this does not pay for waking a thread."""
BLOCK_BYTES = 24 * 2**20
"""The working memory that interleaved blocks of planes may take, in all threads together."""


def run_tile(
    program: Program,
    field: Array,
    window: Window,
    tile: Box,
    out: Array,
    mask: Array | None,
    threads: int,
) -> Counts:
    place = window.box.y.start, window.box.x.start, tile.y.start, tile.x.start
    mask = None if mask is None else mask[..., None]
    if takes_blocks(program, window.data, out, threads):
        return _run_blocks(program, window.data, field, out, mask, place, threads)
    step = len(out)
    if not program.is_direct and len(window.data) > 1:
        step = max(1, STAGED_ELEMENTS // max(window.data[0].size, out[0].size))
    counts = Counts()
    for first in range(0, len(out), step):
        batch = slice(first, first + step)
        heads = window.heads
        if heads is not None:
            heads = heads[first : first + step + 1].astype(np.float32)[:, None, None]
        source = _staged(program, _images(window.data, batch), threads)
        result = _result_buffer(program, out[batch])
        buffers = core.as_buffer(source), _images(field, batch), core.as_buffer(result)
        extras = None if mask is None else mask[batch], heads, *place
        calls = [(program.code, *buffers, *rows, *extras) for rows in _rows(result.shape, threads)]
        counts = counts.plus(_total(parallel_map(core.warp, calls, threads)))
        if not np.may_share_memory(result, out):
            out[batch] = cast(result, out.dtype)
    return counts


def _images(array: Array, batch: slice) -> Array:
    return array[batch] if len(array) > 1 else array


def _total(found: Iterable[Sequence[int] | None]) -> Counts:
    return Counts(*map(sum, zip(*filter(None, found), strict=True)))


@np.errstate(all="ignore")
def _staged(program: Program, source: Array, threads: int) -> Array:
    """The source as the kernel reads it."""
    if program.encoding:
        source = core.encode(source, program.encoding, program.scale, threads)
    if program.job.mode == "nearest":  # copying commutes with converting
        return cast(program.stages.values.decode(source), program.out_dtype)
    source = source.astype(program.source_dtype, copy=False)
    return np.ascontiguousarray(source) if _must_interleave(program, source) else source


def _result_buffer(program: Program, out: Array) -> Array:
    if _must_interleave(program, out):
        return np.empty(out.shape, program.out_dtype)
    return out if out.dtype == program.out_dtype else np.empty_like(out, program.out_dtype)


def _must_interleave(program: Program, array: Array) -> bool:
    return program.job.premultiply and array.strides[3] != array.itemsize


def _rows(shape: tuple[int, ...], threads: int) -> list[tuple[int, int]]:
    """Cut the rows of all the images into tasks: a few for each thread, to even out their loads."""
    images, height, width, channels = shape
    points = images * height * width
    tasks = 1
    if threads > 1:
        each = min(max(points // (threads << 15), 1), 4)
        tasks = min(threads * each, points * channels // THREAD_ELEMENTS)
    return _cut(images * height, max(tasks, -(-points * channels // TASK_ELEMENTS)))


def _cut(length: int, parts: int) -> list[tuple[int, int]]:
    parts = min(max(parts, 1), length)
    return [(length * i // parts, length * (i + 1) // parts) for i in range(parts)]


def takes_blocks(program: Program, source: Array, out: Array, threads: int) -> bool:
    job = program.job
    if program.block_code is None or source.shape[1:] != job.shape[1:] or source.dtype != job.dtype:
        return False
    pixels, points = source.shape[1] * source.shape[2], out.shape[1] * out.shape[2]
    leaks = isinstance(program.stages.outside, npu.ReadOrigin)
    return (
        (source.strides[2], out.strides[2]) == (source.itemsize, out.itemsize)
        and out.shape[2] > 1
        and pixels <= 3 * points
        and (32 * pixels + 20 * points) * threads <= BLOCK_BYTES
        and not (leaks and not np.isfinite(source[:, 0, 0]).all())
    )


def _run_blocks(
    program: Program,
    source: Array,
    field: Array,
    out: Array,
    mask: Array | None,
    place: tuple[int, int, int, int],
    threads: int,
) -> Counts:
    """Tasks are batches of images, and where those are too few, runs of eight channels."""
    tasks = max(min(threads, out.size // THREAD_ELEMENTS), -(-out.size // TASK_ELEMENTS))
    batches = _cut(len(out), np.gcd(len(out), tasks) if len(out) < 4 * tasks else tasks)
    runs = _cut(-(-out.shape[3] // 8), tasks // len(batches))
    calls = []
    for (first, last), (start, stop) in itertools.product(runs, batches):
        batch, channels = slice(start, stop), slice(8 * first, 8 * last)
        part = out[batch, ..., channels]
        buffers = _images(source, batch)[..., channels], _images(field, batch), part
        own_mask = None if mask is None or first else mask[batch]
        rows = 0, len(part) * part.shape[1]
        calls.append((program.block_code, *buffers, *rows, own_mask, None, *place))
    return _total(parallel_map(core.warp, calls, threads)[: len(batches)])
