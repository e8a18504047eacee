"""Antialiasing beside Pillow, and the field tools' times: python benchmarks/fields.py"""

from functools import partial

import numpy as np
from PIL import Image
from timing import print_table, processor, race, verdict

from warpcli.fields import generators
from warpcli.fields.compose import compose
from warpcli.fields.field import field_from_array
from warpcli.fields.invert import invert
from warpcli.ops.quantize_field import quantize_field
from warpcli.ops.warp import WarpSettings, prepare_warp, run_prepared, warp_array

FRAME = (1080, 1920)
ANTIALIAS = WarpSettings(antialias=True)
PSNR_TARGET = -3


def resize_field(source_size, size):
    mapping = generators.projective(generators.resizing(size, source_size))
    return field_from_array(
        "map", generators.generate(mapping, size, source_size).array.astype("f4")
    )


def zone_plate(side=1024):
    """It reaches Nyquist at its edge, and the truth is its 4x4 box average."""
    y, x = np.mgrid[:side, :side] - (side - 1) / 2
    plate = (0.5 + 0.5 * np.cos(np.pi * (x * x + y * y) / side)).astype(np.float32)
    size = (side // 4, side // 4)
    truth, field = plate.reshape(size[0], 4, -1, 4).mean((1, 3)), resize_field(plate.shape, size)
    plain, ours, pillow = (
        -10 * np.log10(np.mean((result - truth) ** 2))
        for result in (
            warp_array(plate, field, WarpSettings()).array,
            warp_array(plate, field, ANTIALIAS).array,
            np.asarray(Image.fromarray(plate).resize(size, Image.Resampling.BILINEAR)),
        )
    )
    gap = f"{ours - pillow:+.2f} ({PSNR_TARGET}: {verdict(ours - pillow >= PSNR_TARGET)})"
    yield f"{plain:.2f}", f"{ours:.2f}", f"{pillow:.2f}", gap


def antialiasing():
    frame = np.random.default_rng(0).integers(0, 256, (*FRAME, 3), np.uint8)
    picture = Image.fromarray(frame)
    for size in ((270, 480), (720, 1280), FRAME):
        field = resize_field(FRAME, size)
        prepared, _ = prepare_warp((1, *frame.shape), frame.dtype, field, ANTIALIAS)
        runners = {
            "plain": partial(warp_array, frame, field, WarpSettings(), threads=1),
            "first": partial(warp_array, frame, field, ANTIALIAS, threads=1),
            "later": partial(run_prepared, prepared, frame, "hwc", threads=1),
            "pillow": partial(picture.resize, size[::-1], Image.Resampling.BILINEAR),
        }
        yield f"{size[1]}x{size[0]}", *race(runners, rounds=5).values()


def tools():
    y, x = np.mgrid[: FRAME[0], : FRAME[1]]
    waves = np.stack([20 * np.sin(y / 90) + 9 * np.cos(x / 70), 15 * np.cos(x / 110)], -1)
    flow = field_from_array("flow", waves.astype(np.float32))
    runners = {
        "quantize": lambda: quantize_field(flow),
        "compose": lambda: compose(flow, flow, FRAME).array,
        "invert": lambda: invert(flow, FRAME).array,
    }
    return ((name, f"{time.median:.2f}") for name, time in race(runners, rounds=3).items())


if __name__ == "__main__":
    print(f"{processor()}, one thread. Only the zone plate has a target.")
    print_table(("zone plate, plain, dB", "--antialias", "Pillow", "gap (target)"), zone_plate())
    print_table(
        ("1080p RGB to", "plain, ms", "--antialias", "later frames", "Pillow's resize"),
        antialiasing(),
    )
    print_table(("a smooth 1080p flow", "seconds"), tools())
