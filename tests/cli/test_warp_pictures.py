"""Pictures through `warpcli warp`: alpha, fills, palettes, metadata and others' conventions."""

from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageCms

from tests.bits import assert_same_bits
from tests.warping import load, noise, row_map, save, steady_flow

RAMP = np.float32([[10, 20, 30, 40]])


@pytest.fixture
def warp(run):
    """The first row of what the command writes, in the input's format."""

    def first_row(source, *flags):
        out = "out" + Path(source).suffix
        run("warp", source, *flags, "-o", out, "--overwrite")
        return load(out)[0].tolist()

    return first_row


def test_no_dark_fringe_beside_a_clear_pixel(warp):
    pixels = np.uint8([[[255] * 4, [0] * 4]])
    field = ("--map", save("m.npy", row_map(0.5)))
    assert warp(save("a.png", pixels), *field) == [[255, 255, 255, 128]]
    assert warp("a.png", *field, "--alpha-mode", "independent") == [[128] * 4]
    assert warp("a.png", *field, "-e", "npu") == [[128] * 4]
    tensor = (save("a.npy", pixels), "--layout", "hwc")
    assert warp(*tensor, *field) == [[128] * 4]
    assert warp(*tensor, *field, "--alpha-mode", "premultiply") == [[255, 255, 255, 128]]


def test_outside_is_transparent(warp):
    source = save("a.png", np.full((1, 2, 4), 255, np.uint8))
    row = warp(source, "--flow", save("f.npy", steady_flow(1, 2, 1)))
    assert [pixel[3] for pixel in row] == [255, 0]


def test_a_fill_is_blended_at_the_edge(warp):
    field = ("--map", save("m.npy", row_map(-0.5, -2)))
    assert warp(save("x.npy", np.float32([[100, 100]])), *field, "--fill", 255) == [177.5, 255]


@pytest.mark.parametrize(
    ("channels", "dtype", "fill", "expected"),
    [
        (3, "u1", "#ff8000", [255, 128, 0]),
        (3, "u1", "1, 2, 3", [1, 2, 3]),
        (4, "u1", "Red", [255, 0, 0, 255]),
        (4, "u1", "#ff000080", [255, 0, 0, 128]),
        (4, "u1", "1,2,3", [1, 2, 3, 255]),
        (4, "u1", "transparent", [0, 0, 0, 0]),
        (2, "u1", "white", [255, 255]),
        (1, "u2", "white", 65535),
        (1, "u1", "lime", 150),
    ],
)
def test_a_colour_fits_the_picture(warp, channels, dtype, fill, expected):
    source = save("a.png", noise(2, 2, channels).astype(dtype).squeeze())
    assert warp(source, "--map", save("m.npy", row_map(-5)), "--fill", fill) == [expected]


def test_exif_orientation(run):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(noise(2, 3)).save("a.jpg", exif=exif)
    stored = load("a.jpg")
    upright = ("warp", "a.jpg", "--flow", save("upright.npy", steady_flow(3, 2)))
    run(*upright, "-o", "b.png")
    assert_same_bits(load("b.png"), np.rot90(stored, -1))
    run(*upright, "-o", "b.jpg")
    with Image.open("b.jpg") as written:
        assert (written.size, written.getexif().get(274, 1)) == ((2, 3), 1)
    run("warp", "a.jpg", "--flow", save("f.npy", steady_flow(2, 3)), "--ignore-exif", "-o", "c.png")
    assert_same_bits(load("c.png"), stored)


@pytest.mark.parametrize("out", ["b.png", "b.jpg", "b.tif"])
def test_profile_and_resolution_are_kept(run, out):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(noise(4, 5, 3)).save("a.png", icc_profile=profile, dpi=(300, 150))
    run("warp", "a.png", "--flow", save("f.npy", steady_flow(4, 5)), "-o", out)
    with Image.open(out) as written:
        assert written.info["icc_profile"] == profile
        assert [round(float(dpi)) for dpi in written.info["dpi"]] == [300, 150]


@pytest.mark.parametrize("engine", ["reference", "bpu"])
def test_labels_keep_their_palette(run, warp, engine):
    image = Image.fromarray(np.uint8([[0, 2, 1]]))
    image.putpalette(palette := [0, 0, 0, 200, 0, 0, 0, 100, 0])
    image.save("a.png")
    field = ("--map", save("m.npy", row_map(0.75, 1.75)), "-e", engine)
    assert warp("a.png", *field, "--labels") == warp("a.png", *field, "--mode", "nearest") == [2, 1]
    with Image.open("out.png") as written:
        assert (written.mode, written.getpalette()) == ("P", palette)
    assert "--labels" in run("warp", "a.png", *field, "-o", "rgb.png").stderr
    assert load("rgb.png").tolist() == [[[0, 75, 0], [150, 25, 0]]]
    assert warp("a.png", "--map", save("far.npy", row_map(9)), "--labels", "--fill", "#006400") == [
        2
    ]


def test_labels_are_not_quantized(warp):
    source, field = save("a.npy", np.int32([[7, 1000, 3]])), save("m.npy", row_map(0.1, 1.1))
    assert warp(source, "--map", field, "--labels", "-e", "bpu") == [7, 1000]


def test_kitti_keeps_its_16_bits(warp):
    pixels = np.uint16([[(32832, 32768, 1)] * 3 + [(32768, 32768, 0)]])
    Path("flow.png").write_bytes(imagecodecs.png_encode(pixels))
    assert warp(save("x.npy", RAMP), "--flow", "flow.png") == [20, 30, 40, 0]


def test_st_map_centres(warp):
    stmap = np.float32([[(s / 8, 0.5) for s in (1, 3, 5, 7)]])
    assert warp(save("x.npy", RAMP), "--stmap", save("st.npy", stmap)) == [10, 20, 30, 40]


def test_ffmpeg_maps(warp):
    Path("x.pgm").write_text("P2\n4 1\n65535\n3 0 4 1\n")
    Path("y.pgm").write_text("P2\n4 1\n65535\n0 0 0 0\n")
    maps = ("--map", "x.pgm", "--map2", "y.pgm")
    assert warp(save("x.npy", RAMP), *maps, "--fill", 7) == [40, 10, 7, 20]


def test_panoramas_wrap(warp):
    field = ("--map", save("m.npy", row_map(3.5)))
    assert warp(save("x.npy", RAMP), *field, "--padding", "wrap") == [25]


def test_antialias_evens_out_stripes(warp):
    source = save("x.npy", np.tile(np.float32([0, 100]), (32, 16)))
    field = ("--map", save("m.npy", np.indices((4, 4), "f4")[::-1] * 4 + 8))
    assert warp(source, *field) == [0] * 4
    assert warp(source, *field, "--antialias") == pytest.approx([50] * 4, abs=5)
