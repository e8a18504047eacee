"""Real files as they stand, and ONNX's node tests, through `warpcli warp`."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from tests.warping import load, noise, save, steady_flow


@pytest.mark.parametrize("name", ["rubberwhale", "kitti", "sintel", "flyingchairs"])
def test_a_true_flow_lands_as_closely_as_with_opencv(run, shared, name):
    cv2 = pytest.importorskip("cv2")
    flow_file, first, second = map(str, sorted((shared / "data/flow" / name).iterdir()))
    run("warp", second, "--flow", flow_file, "-o", "out.png", "--mask-out", "mask.npy")
    if name == "kitti":
        stored = cv2.imread(flow_file, cv2.IMREAD_UNCHANGED).astype(np.float32)
        flow = np.where(stored[..., :1] > 0, (stored[..., :0:-1] - 32768) / 64, 1e10)
    else:
        flow = cv2.readOpticalFlow(flow_file)
    height, width, _ = flow.shape
    positions = flow + np.indices((height, width), np.float32)[::-1].transpose(1, 2, 0)
    inside = ((positions >= 0) & (positions <= (width - 1, height - 1))).all(axis=2)
    theirs = cv2.remap(load(second), np.ascontiguousarray(positions), None, cv2.INTER_LINEAR)
    errors = [
        cv2.absdiff(warped, load(first))[inside].mean() for warped in (load("out.png"), theirs)
    ]
    assert errors[0] == pytest.approx(errors[1], abs=0.01)
    assert (load("mask.npy") == inside).all()
    assert not load("out.png")[np.abs(flow).max(axis=2) > 1e9].any()


def decoded(path):
    """What Pillow reads, or OpenCV where Pillow would lose bits. Palettes become colours."""
    cv2 = pytest.importorskip("cv2")
    if path.suffix == ".exr":
        channels = pytest.importorskip("OpenEXR").File(str(path)).channels()
        return next(iter(channels.values())).pixels
    if path.stem == "minisblack-2c-8b-alpha":  # neither reads its alpha
        with tifffile.TiffFile(path) as file:
            return np.moveaxis(file.asarray(), file.pages[0].axes.index("S"), -1)
    deep = cv2.imread(str(path), cv2.IMREAD_UNCHANGED) if path.suffix != ".jpg" else None
    if deep is not None and deep.dtype != np.uint8:
        order = [0, 3] if "4a16" in path.stem else [2, 1, 0, 3][: deep.shape[-1]]
        return deep if deep.ndim == 2 else deep[..., order]
    with Image.open(path) as image:
        upright = ImageOps.exif_transpose(image)
    mode = {"1": "L", "P": "RGB"}.get(upright.mode, upright.mode)
    if path.stem == "tbbn0g04" and upright.mode == "L":  # Pillow leaves its key in 4 bits
        upright.info["transparency"] *= 17
    return np.asarray(upright.convert(mode + "A" * ("transparency" in upright.info)))


@pytest.mark.parametrize("folder", ["png", "tiff", "jpeg-exif", "exr"])
def test_every_image_passes_through_a_zero_flow(run, shared, folder):
    paths = list((shared / "data/formats" / folder).glob("*.[ptje][nipx][gfr]*"))
    assert paths
    for path in paths:
        expected = decoded(path)
        flow = save("zero.npy", steady_flow(*expected.shape[:2]))
        out = Path(path.stem + path.suffix.replace(".jpg", ".bmp"))
        run("warp", path, "--flow", flow, "--alpha-mode", "independent", "-o", out)
        np.testing.assert_array_equal(decoded(out), expected, path.name, strict=True)


def test_a_boards_grids_warp_a_batch_of_cameras(run, shared):
    grids, features = shared / "data/board-grids", noise(3, 8, 64, 120).view(np.int8)
    field = ("--field-size", "128x128", "--field-shift", 7, "-e", "bpu")
    run(
        "warp", save("x.npy", features), "--flow", grids, "--pair", "batch", *field, "-o", "all.npy"
    )
    for index, name in enumerate(["0.bin", "1.bin", "4.bin"]):
        one = save("one.npy", features[index : index + 1])
        run("warp", one, "--flow", grids / name, *field, "-o", "y.npy", "--overwrite")
        assert (load("y.npy")[0] == load("all.npy")[index]).all()
        assert 0.1 < np.count_nonzero(load("y.npy")) / load("y.npy").size < 0.3


def run_node_test(run, onnx, model, folder, code=0):
    attributes = {a.name: onnx.helper.get_attribute_value(a) for a in model.graph.node[0].attribute}
    mode = attributes.get("mode", b"linear").decode()
    return run(
        *(
            "warp",
            folder / "input_0.pb",
            "--grid",
            folder / "input_1.pb",
            "-o",
            folder.name + ".pb",
        ),
        *("--layout", "nchw", "--mode", {"linear": "bilinear", "cubic": "bicubic"}.get(mode, mode)),
        *("--padding", attributes.get("padding_mode", b"zeros").decode(), "--overwrite"),
        "--align-corners" if attributes.get("align_corners") else "--no-align-corners",
        code=code,
    )


def check_node_test(run, onnx, model, folder):
    run_node_test(run, onnx, model, folder)
    actual, expected = (
        onnx.numpy_helper.to_array(onnx.load_tensor(str(path)))
        for path in (folder.name + ".pb", folder / "output_0.pb")
    )
    np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-7, strict=True)


def test_onnx_node_tests_as_shipped(run, shared):
    onnx = pytest.importorskip("onnx")
    for name in ("test_gridsample", "test_gridsample_bicubic"):
        case = shared / "data/formats/onnx" / name
        check_node_test(run, onnx, onnx.load(case / "model.onnx"), case / "test_data_set_0")


def test_all_onnx_node_tests(run, tmp_path):
    onnx = pytest.importorskip("onnx")
    from onnx.backend.test.case import node
    from onnx.backend.test.case.node import gridsample  # noqa: F401 (importing builds its cases)

    cases = [case for case in node._NodeTestCases if case.name.startswith("test_gridsample")]
    assert len(cases) >= 18
    for case in cases:
        (folder := tmp_path / case.name).mkdir()
        (x, grid), (y,) = case.data_sets[0]
        for name, array in (("input_0", x), ("input_1", grid), ("output_0", y)):
            onnx.save_tensor(onnx.numpy_helper.from_array(array), str(folder / f"{name}.pb"))
        if x.ndim == 4:
            check_node_test(run, onnx, case.model, folder)
        else:
            assert (
                "volum"
                in run_node_test(run, onnx, case.model, folder, code=2).stderr.split(": ", 2)[2]
            )
