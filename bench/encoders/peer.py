"""A peer in a process of its own, which answers each line of JSON with one.

The first line is its setup. Each later one has texts and a batch size, and gets the outputs and
the seconds from texts to arrays.
"""

import json
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from tokenizers import Tokenizer

Run = Callable[[list[Any]], np.ndarray]  # from a batch of the tokenizer's encodings


def padded(batch: list[Any], names: list[str]) -> dict[str, np.ndarray]:
    planes: np.ndarray = np.zeros((3, len(batch), max(map(len, batch))), np.int64)
    ids, mask, types = planes
    for row, encoding in enumerate(batch):
        ids[row, : len(encoding)] = encoding.ids
        mask[row, : len(encoding)] = 1
        types[row, : len(encoding)] = encoding.type_ids
    feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": types}
    return {name: feed[name] for name in names}


def open_onnxruntime(path: str, _precision: str, streams: int, threads: int) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads // streams
    session = onnxruntime.InferenceSession(path, options)
    names = [port.name for port in session.get_inputs()]
    return lambda batch: session.run(None, padded(batch, names))[0]


def open_openvino(path: str, _precision: str, streams: int, threads: int) -> Run:
    # Importing the converter, which we do not need, would send telemetry.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    import openvino

    properties = {
        "NUM_STREAMS": str(streams),
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
    }
    model = openvino.Core().compile_model(path, "CPU", properties)
    names = [port.any_name for port in model.inputs]
    own = threading.local()

    def run(batch: list[Any]) -> np.ndarray:
        if not hasattr(own, "request"):
            own.request = model.create_infer_request()
        own.request.start_async(padded(batch, names))
        own.request.wait()
        return np.array(own.request.get_output_tensor().data)

    return run


def open_ctranslate2(path: str, precision: str, streams: int, threads: int) -> Run:
    for unneeded in ("torch", "transformers"):  # its converters would import them, slowly
        sys.modules[unneeded] = None  # type: ignore[assignment]
    import ctranslate2

    encoder = ctranslate2.Encoder(
        path,
        compute_type="int8" if precision == "int8" else "float32",
        inter_threads=streams,
        intra_threads=threads // streams,
    )

    def run(batch: list[Any]) -> np.ndarray:
        output = encoder.forward_batch([encoding.ids for encoding in batch])
        states = np.array(output.last_hidden_state)
        return np.stack([states[row, : len(batch[row])].mean(0) for row in range(len(batch))])

    return run


def open_llama_cpp(path: str, _precision: str, streams: int, threads: int) -> Run:
    import llama_cpp as llama

    most_tokens, most_texts = 4096, 32
    llama.llama_backend_init()
    model = llama.llama_model_load_from_file(path.encode(), llama.llama_model_default_params())
    width = llama.llama_model_n_embd(model)
    options = llama.llama_context_default_params()
    options.n_ctx = options.n_batch = options.n_ubatch = most_tokens
    options.n_threads = options.n_threads_batch = threads // streams
    options.n_seq_max, options.embeddings, options.kv_unified = most_texts, True, True
    own = threading.local()

    def run(batch: list[Any]) -> np.ndarray:
        if not hasattr(own, "context"):
            own.context = llama.llama_init_from_model(model, options)
            own.batch = llama.llama_batch_init(most_tokens, 0, 1)
        tokens, at = own.batch, 0
        for row, encoding in enumerate(batch):
            for position, token in enumerate(encoding.ids):
                tokens.token[at], tokens.pos[at], tokens.logits[at] = token, position, True
                tokens.n_seq_id[at], tokens.seq_id[at][0] = 1, row
                at += 1
        tokens.n_tokens = at
        if llama.llama_encode(own.context, tokens) != 0:
            raise RuntimeError("llama_encode failed")
        vectors = (llama.llama_get_embeddings_seq(own.context, row) for row in range(len(batch)))
        return np.stack([np.ctypeslib.as_array(vector, (width,)) for vector in vectors])

    return run


OPENERS = {
    "ONNX Runtime": open_onnxruntime,
    "OpenVINO": open_openvino,
    "CTranslate2": open_ctranslate2,
    "llama.cpp": open_llama_cpp,
}


def main() -> None:
    setup = json.loads(input())
    tokenizer = Tokenizer.from_file(setup["tokenizer"])
    tokenizer.no_padding()
    tokenizer.no_truncation()
    threads = setup["threads"]
    runs = {
        streams: OPENERS[setup["peer"]](setup["path"], setup["precision"], streams, threads)
        for streams in {1, threads}
    }
    pool = ThreadPoolExecutor(threads)

    def answer(texts: list[Any], batch_size: int, streams: int) -> np.ndarray:
        encodings = tokenizer.encode_batch_fast(texts)
        order = sorted(range(len(texts)), key=lambda index: -len(encodings[index]))
        ordered = [encodings[index] for index in order]
        batches = [ordered[at : at + batch_size] for at in range(0, len(ordered), batch_size)]
        outputs = list((map if streams == 1 else pool.map)(runs[streams], batches))
        return np.concatenate(outputs)[np.argsort(order)]

    for line in sys.stdin:
        request = json.loads(line)
        outputs, seconds = [], []
        for texts in request["calls"]:
            texts = [text if isinstance(text, str) else tuple(text) for text in texts]
            start = time.perf_counter()
            outputs.append(answer(texts, request["batch_size"], request["streams"]))
            seconds.append(time.perf_counter() - start)
        print(json.dumps({"seconds": seconds, "outputs": outputs[0].tolist()}), flush=True)


if __name__ == "__main__":
    main()
