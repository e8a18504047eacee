"""The native twin of the NumPy model: puts a record of stages into the compiled core's terms."""

import functools
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from warpcli.arrays import Array, Box, DType, cast
from warpcli.engines import bpu, mlu, npu, reference
from warpcli.engines.job import MODES, PADDINGS, Job
from warpcli.engines.model import fill_values
from warpcli.engines.stages import Counts, Stages
from warpcli.engines.window import Window
from warpcli.native import warp as core
from warpcli.threads import parallel_map

MAX_SIDE = 2**23
"""The core counts pixels and half pixels in float32. The model takes longer sides."""
STAGED_ELEMENTS = 2**22
"""Images that need a converted copy are taken in batches of about this size."""
TASK_ELEMENTS = 2**24
"""Keeps each call short, so that Ctrl-C is heard."""
THREAD_ELEMENTS = 2**15
"""Less work than this does not pay for waking a thread."""


@dataclass(frozen=True)
class Program:
    job: Job
    stages: Stages
    code: bytes
    """`Settings` in task.h, then each channel's fill, then each channel's outside value."""
    source_dtype: DType
    out_dtype: DType
    """The types that the kernel reads and writes, which need not be the job's."""

    @property
    def is_direct(self) -> bool:
        """The kernel needs nothing done before it or after it."""
        same_types = (self.source_dtype, self.out_dtype) == (self.job.dtype, self.job.out_dtype)
        return same_types and not self._encodes and not self.job.premultiply

    @property
    def _encodes(self) -> bool:
        return _encoded_dtype(self.job, self.stages) != self.job.dtype

    def reach(self, field: Array, tile: Box) -> tuple[int, int, int, int]:
        return core.reach(self.code, field, tile.y.start, tile.x.start)

    def run(
        self, field: Array, window: Window, tile: Box, out: Array, mask: Array | None, threads: int
    ) -> Counts:
        images = len(out)
        step = images
        if not self.is_direct and len(window.data) > 1:
            step = max(1, STAGED_ELEMENTS // max(window.data[0].size, out[0].size))
        counts = Counts()
        for first in range(0, images, step):
            batch = slice(first, first + step)
            own = batch if len(window.data) > 1 else slice(0, 1)
            heads = None if window.heads is None else window.heads[own.start : own.stop + 1]
            place = window.box.y.start, window.box.x.start, tile.y.start, tile.x.start
            counts = counts.plus(
                self._run_batch(
                    self._stage(window.data[own], threads),
                    field[batch] if len(field) > 1 else field,
                    out[batch],
                    None if mask is None else mask[batch, ..., None],
                    None if heads is None else heads.astype(np.float32)[:, None, None],
                    place,
                    threads,
                )
            )
        return counts

    @np.errstate(all="ignore")
    def _stage(self, source: Array, threads: int) -> Array:
        """The source as the kernel reads it."""
        values = self.stages.values
        if self._encodes and isinstance(values, bpu.QuantizedValues):
            assert values.scale is not None
            source = core.encode(source, values.scale, values.rounding == "half-up", threads)
        elif self._encodes:
            source = core.encode(source, 0, False, threads)
        if self.job.mode == "nearest":  # copying commutes with converting
            return cast(values.decode(source), self.out_dtype)
        source = source.astype(self.source_dtype, copy=False)
        return np.ascontiguousarray(source) if self._must_interleave(source) else source

    def _must_interleave(self, array: Array) -> bool:
        return self.job.premultiply and array.strides[3] != array.itemsize

    def _run_batch(
        self,
        source: Array,
        field: Array,
        out: Array,
        mask: Array | None,
        heads: Array | None,
        place: tuple[int, int, int, int],
        threads: int,
    ) -> Counts:
        result = out
        if self._must_interleave(out):
            result = np.empty(out.shape, self.out_dtype)
        elif out.dtype != self.out_dtype:
            result = np.empty_like(out, self.out_dtype)
        kernel = core.warp_kernel()
        buffers = core.as_buffer(source), field, core.as_buffer(result)

        def run_rows(rows: tuple[int, int]) -> Sequence[int] | None:
            return kernel(self.code, *buffers, *rows, mask, heads, *place)

        found = parallel_map(run_rows, row_ranges(out.shape, threads), threads)
        if result is not out:
            out[...] = cast(result, out.dtype)
        add: Callable[[Counts, Sequence[int]], Counts] = Counts.plus
        return functools.reduce(add, filter(None, found), Counts())


def row_ranges(shape: tuple[int, ...], threads: int) -> list[tuple[int, int]]:
    """Cut the rows of all the images into tasks: a few for each thread, to even out their loads."""
    images, height, width, channels = shape
    rows = images * height
    points = rows * width
    tasks = 1
    if threads > 1:
        each = min(max(points // (threads << 15), 1), 4)
        tasks = min(threads * each, points * channels // THREAD_ELEMENTS)
    tasks = min(max(tasks, -(-points * channels // TASK_ELEMENTS), 1), rows)
    return [(rows * i // tasks, rows * (i + 1) // tasks) for i in range(tasks)]


@functools.lru_cache(maxsize=128)
def _compile(job: Job, stages: Stages, _fill_bits: bytes) -> Program | None:
    wide = stages.real == np.float64
    rule = _rule(stages)
    pairwise = isinstance(stages.blend, npu.PairwiseSum)
    reads_origin = isinstance(stages.outside, npu.ReadOrigin)
    strays = isinstance(stages.addressing, npu.Float32Addressing)
    finish, scale = _finish(stages)
    _, height, width, channels = job.shape
    if (
        max(height, width, *job.field_shape[1:]) > MAX_SIDE
        or (wide and (rule[0] or pairwise or reads_origin or strays or finish or job.premultiply))
        or (job.premultiply and channels not in (2, 4))
    ):
        return None

    source_dtype, out_dtype = _kernel_dtypes(job, stages)
    settings = struct.pack(
        "=19qd",
        *(height, width, core.type_number(source_dtype), core.type_number(out_dtype), wide),
        *(core.KINDS.index(job.kind), MODES.index(job.mode), PADDINGS.index(job.padding)),
        *(job.align_corners, job.sparse, job.premultiply),
        *rule,
        min(npu.exact_rows(job.shape), height) if strays else height,
        *(reads_origin, pairwise, finish, scale),
    )
    constants = []
    for fill in (job.fill, stages.outside.blank(job) or job.fill):
        if job.mode == "nearest":
            values = fill_values(fill, job, stages)
        else:
            values = np.array(fill, stages.real).astype(np.float64)
        constants.append(np.broadcast_to(values, channels).tobytes())
    return Program(job, stages, settings + b"".join(constants), source_dtype, out_dtype)


def program_for(job: Job, stages: Stages) -> Program | None:
    """None where the model must run: there is no core, or the case is one of a few rare ones."""
    if not core.is_in_use():
        return None
    # Equal fills can differ in the sign of zero.
    return _compile(job, stages, struct.pack(f"{len(job.fill)}d", *job.fill))


def _rule(stages: Stages) -> tuple[int, int, int, bool]:
    """`rule`, `shift`, `rounding` and `saturate`."""
    rule = stages.coordinates
    if isinstance(rule, bpu.BpuCoordinates):
        rounding = core.ROUNDINGS.index(rule.rounding)
        return core.RULES.index("bpu"), rule.shift, rounding, rule.saturate
    if isinstance(rule, mlu.MluCoordinates):
        name = f"mlu-{rule.grid_dtype}"
    else:
        name = {reference.DirectCoordinates: "direct", npu.NpuCoordinates: "npu"}[type(rule)]
    return core.RULES.index(name), 0, 0, False


def _finish(stages: Stages) -> tuple[int, float]:
    """The integer blend needs no kernel of its own: float32 holds each of its steps exactly."""
    values = stages.values
    if isinstance(values, bpu.ByteValues):
        return core.FINISHES.index("levels"), getattr(values, "scale", None) or 1.0
    return core.FINISHES.index("half" if isinstance(values, mlu.HalfValues) else "plain"), 1.0


def _encoded_dtype(job: Job, stages: Stages) -> DType:
    if isinstance(stages.values, bpu.QuantizedValues):
        return np.dtype(np.int8)
    if isinstance(stages.values, mlu.HalfValues) and job.dtype not in (np.uint8, np.int8):
        return np.dtype(np.float16)
    return job.dtype


def _kernel_dtypes(job: Job, stages: Stages) -> tuple[DType, DType]:
    if job.mode == "nearest":
        return job.out_dtype, job.out_dtype
    known = core.WIDE_TYPES if stages.real == np.float64 else core.NARROW_TYPES
    source = _encoded_dtype(job, stages)
    if source == np.bool_:
        source = np.dtype(np.uint8)
    out = job.out_dtype
    return source if source in known else stages.real, out if out in known else stages.real
