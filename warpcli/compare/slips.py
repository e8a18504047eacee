"""The usual mistakes between a model and its port, made on purpose."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from warpcli.arrays import Array, from_nhwc
from warpcli.compare.scene import Scene, other_order, view_as_nhwc
from warpcli.compare.slip_names import SLIPS
from warpcli.engines.job import Job
from warpcli.errors import WarpError, unknown_name
from warpcli.fields.convert import convert_axis
from warpcli.fields.field import Kind


def slipped(scene: Scene, slips: Collection[str]) -> Scene:
    if not slips:
        return scene
    for slip in slips:
        if slip not in SLIPS:
            raise unknown_name("slip", slip, SLIPS)
    job, field = scene.job, scene.field
    if "negate-flow" in slips and job.kind != "flow":
        raise WarpError(f"the slip negate-flow needs a flow, not a {job.kind}.")
    rows, columns = np.ogrid[: field.size[0], : field.size[1]]
    values, kind, aligned = moved(misread_field(field.array, slips), columns, rows, job, slips)
    shift = field.shift if kind == field.kind else None
    return replace(
        scene,
        array=from_nhwc(misread_input(scene.source, scene.layout, slips), scene.layout),
        field=replace(field, kind=kind, values=values, align_corners=None, shift=shift),
        settings=replace(scene.settings, align_corners=aligned, keep_flow_size=True),
    )


def misread_input(source: Array, layout: str, slips: Collection[str]) -> Array:
    """From NHWC to NHWC."""
    if "input-layout" in slips:
        source = view_as_nhwc(from_nhwc(source, layout), source.shape, other_order(layout))
    return np.ascontiguousarray(source[..., ::-1]) if "reverse-channels" in slips else source


def misread_field(values: Array, slips: Collection[str]) -> Array:
    if "field-as-planar" in slips:
        values = view_as_nhwc(values, values.shape, "nchw")
    if "field-as-pairs" in slips:
        values = view_as_nhwc(from_nhwc(values, "nchw"), values.shape, "nhwc")
    return values


@np.errstate(all="ignore")
def moved(
    values: Array, columns: Array, rows: Array, job: Job, slips: Collection[str]
) -> tuple[Array, Kind, bool]:
    """The values at these pixels after the slips, with their kind and the convention to read."""
    kind, aligned = job.kind, job.align_corners
    pixels = 0.5 * (("plus-half-pixel" in slips) - ("minus-half-pixel" in slips))
    mixed = "mixed-corners" in slips
    result = np.empty(values.shape, values.dtype)
    for axis, pixel, size in ((0, columns, job.shape[2]), (1, rows, job.shape[1])):
        part = values[..., 1 - axis if "swap-xy" in slips else axis]
        if "negate-flow" in slips:
            part = -part
        if pixels:
            part = part + (2 * pixels / max(size - aligned, 1) if kind == "grid" else pixels)
        result[..., axis] = (
            convert_axis(part, kind, "grid", pixel, size, aligned) if mixed else part
        )
    return result, "grid" if mixed else kind, aligned != mixed
