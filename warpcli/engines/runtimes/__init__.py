"""Real runtimes as engines. Each is an `EnginePlugin`, and needs the extra of its name."""

from typing import NamedTuple


class Runtime(NamedTuple):
    home: str
    modules: tuple[str, ...]
    summary: str


RUNTIMES = {
    "torch": Runtime(
        "warpcli.engines.runtimes.torch:Torch",
        ("torch",),
        "PyTorch's grid_sample; options: device, dtype",
    ),
    "onnxruntime": Runtime(
        "warpcli.engines.runtimes.onnxruntime:OnnxRuntime",
        ("onnx", "onnxruntime"),
        "ONNX Runtime's GridSample; option: provider",
    ),
    "opencv": Runtime("warpcli.engines.runtimes.opencv:OpenCv", ("cv2",), "OpenCV's remap"),
}
