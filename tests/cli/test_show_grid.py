import json

import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def show(run):
    def invoke(values, *arguments, kind="flow"):
        np.save("field.npy", np.float32(values))
        run("show-grid", f"--{kind}", "field.npy", *arguments, "-o", "out.png", "--overwrite")
        return np.asarray(Image.open("out.png"))

    return invoke


def test_the_colours_are_middleburys(show):
    flow = [[[2, 0], [0, 2], [-2, 0], [0, -2], [0, 0], [1, 0], [4, 0], [np.nan, 0]]]
    expected = [
        *([255, 0, 0], [255, 229, 0], [0, 209, 255], [88, 0, 255]),
        *([255, 255, 255], [255, 127, 127], [191, 0, 0], [0, 0, 0]),
    ]
    np.testing.assert_allclose(show(flow, "--no-legend", "--max-length", 2)[0], expected, atol=1)


def test_the_legend_lies_below_and_shows_the_scale(show):
    flow = np.random.default_rng(0).normal(size=(20, 300, 2))
    picture, doubled = show(flow), show(2 * flow)
    np.testing.assert_array_equal(picture[:20], show(flow, "--no-legend"))
    np.testing.assert_array_equal(picture[:, :76], doubled[:, :76])
    assert (picture[20:, 76:] != doubled[20:, 76:]).any()
    red, green, blue = picture[20 + 38, 66]
    assert red > 240 and max(green, blue) < 70


def test_the_mesh_is_drawn_where_the_input_is_sampled(show):
    y, x = np.mgrid[:40, :40]
    picture = show(np.stack([x, y], -1), "--style", "mesh", "--input-size", "100x100", kind="map")
    rows, columns = np.nonzero(np.ptp(picture, axis=-1) > 60)
    assert rows.max() / len(picture) == pytest.approx(42.5 / 106, abs=0.01)
    assert columns.max() == pytest.approx(rows.max(), abs=2)


def test_the_mesh_does_not_cross_a_seam(show):
    y, x = np.mgrid[:40, :40]
    seamed = np.stack([(x + 180) % 200, y + 30], -1)
    picture = show(seamed, "--style", "mesh", "--input-size", "200x100", kind="map")
    coloured = np.ptp(picture, axis=-1) > 60
    assert coloured.any() and not coloured[:, 100:-100].any()


@pytest.mark.parametrize("style", ["color", "mesh"])
@pytest.mark.parametrize("value", [0, np.nan, np.inf, 3e38])
@pytest.mark.parametrize("size", [(1, 1), (2, 5000)])
def test_any_field_can_be_drawn(show, style, value, size):
    assert 256 <= show(np.full((*size, 2), value), "--style", style).shape[1] <= 4096


def test_one_of_a_batch_and_the_json_keys(run):
    flows = np.zeros((2, 3, 4, 2))
    flows[1, 0, 0], flows[1, 1, 1] = (3, 4), np.nan
    np.save("f.npy", flows)
    assert "--index" in run("show-grid", "--flow", "f.npy", "-o", "a.png").stderr
    assert (
        "below 2" in run("show-grid", "--flow", "f.npy", "--index", 2, "-o", "b.png", code=2).stderr
    )
    result = run("show-grid", "--flow", "f.npy", "--index", 1, "-o", "c.png", "--json")
    assert json.loads(result.stdout) == {
        "version": 1,
        "outputs": ["c.png"],
        "shape": [2, 3, 4, 2],
        "longest": 5,
        "unknown": 1,
        "warnings": [],
    }
