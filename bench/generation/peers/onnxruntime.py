"""ONNX Runtime, on our export."""

import threading
from pathlib import Path

import numpy as np
import onnxruntime

from bench.generation.beam_search import ExportedModel, Feed
from bench.generation.work import Setup


def convert(exported: Path, precision: str, folder: Path) -> None:
    from onnxruntime.quantization import quantize_dynamic

    for path in exported.iterdir():
        if ".onnx" not in path.suffixes:
            (folder / path.name).symlink_to(path)
        elif path.suffix == ".onnx":
            quantize_dynamic(
                path,
                folder / path.name,
                op_types_to_quantize=["MatMul"],
                per_channel=True,
                reduce_range=True,  # or its sums saturate without VNNI; it costs no time
                extra_options={"DefaultTensorType": 1},
            )


class Peer(ExportedModel):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup.folder)
        onnxruntime.set_global_thread_pool_sizes(setup.threads_per_replica, 1)
        options = onnxruntime.SessionOptions()
        options.use_per_session_threads = False  # or one graph's threads spin beside the other's
        options.enable_mem_pattern = False  # no two steps have the same shapes
        self.sessions = {
            path.stem: onnxruntime.InferenceSession(path, options)
            for path in setup.folder.glob("*.onnx")
        }
        *self.presents, _ = (output.name for output in self.sessions["decoder"].get_outputs())
        self.pasts = [name.replace("present", "past") for name in self.presents]
        self.thread = threading.local()

    def encode(self, feed: Feed) -> Feed:
        session = self.sessions["encoder"]
        names = [output.name for output in session.get_outputs()]
        return dict(zip(names, session.run(names, feed), strict=True))

    def clear_cache(self, rows: int) -> None:
        empty = np.zeros((rows, self.facts["heads"], 0, self.facts["head_size"]), np.float32)
        self.thread.cache = [empty] * len(self.pasts)

    def decode(self, feed: Feed) -> np.ndarray:
        feed = feed | dict(zip(self.pasts, self.thread.cache, strict=True))
        *self.thread.cache, probabilities = self.sessions["decoder"].run(None, feed)
        return probabilities
