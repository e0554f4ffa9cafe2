"""Installs conda-forge's llama.cpp, converts a Llama checkpoint for it, and starts its server."""

import json
import os
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tests.conformance.cache import FOLDER
from tests.conformance.serving import Server

VERSION = 9222
HOME = FOLDER / f"llama.cpp-{VERSION}"
# So that the weights can be on huge pages. Versions differ in the name.
UNMAPPED = {"LLAMA_ARG_MMAP": "0", "LLAMA_ARG_LOAD_MODE": "none"}


def program(name: str) -> Path:
    if not HOME.exists():
        create = ["micromamba", "create", "-q", "-y", "-c", "conda-forge", "-p", str(HOME)]
        subprocess.run([*create, f"llama.cpp={VERSION}=cpu*"], check=True)
    return HOME / "bin" / name


def add_tokenizer(writer: Any, checkpoint: Path) -> None:
    import gguf

    tokenizer = json.loads((checkpoint / "tokenizer.json").read_text())
    vocabulary = tokenizer["model"]["vocab"]
    controls = {token["id"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    kinds = {True: gguf.TokenType.CONTROL, False: gguf.TokenType.NORMAL}
    writer.add_token_types([kinds[index in controls] for index in range(len(vocabulary))])
    writer.add_add_bos_token(False)
    gguf.SpecialVocab(checkpoint, load_merges=True).add_to_gguf(writer, quiet=True)


def write_f32(checkpoint: Path, path: Path) -> None:
    import gguf
    from safetensors.torch import load_file

    config = json.loads((checkpoint / "config.json").read_text())
    head_size = config["hidden_size"] // config["num_attention_heads"]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(head_size)
    add_tokenizer(writer, checkpoint)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in load_file(checkpoint / "model.safetensors").items():
        values = tensor.float().numpy()
        if "q_proj" in name or "k_proj" in name:
            # llama.cpp rotates neighbouring channels, and transformers a head's two halves.
            halves = values.reshape(-1, 2, head_size // 2, values.shape[1])
            values = halves.swapaxes(1, 2).reshape(values.shape)
        writer.add_tensor(str(names.get_name(name, try_suffixes=[".weight"])), values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def converted(checkpoint: Path, precision: str) -> Path:
    """F32 for fp32, and Q8_0 for int8."""
    path = FOLDER / "chat" / f"{checkpoint.name}-{precision}.gguf"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        if precision == "fp32":
            write_f32(checkpoint, partial)
        else:
            command = [program("llama-quantize"), converted(checkpoint, "fp32"), partial]
            subprocess.run([*command, "Q8_0"], check=True, capture_output=True)
        partial.rename(path)
    return path


def is_ready(server: Server) -> bool:
    with suppress(ConnectionError), server.request("/health") as response:
        return response.status == 200
    return False


@contextmanager
def serve(command: list[str]) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [*command, "--host", "127.0.0.1", "--port", str(port), "--log-disable"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, env=os.environ | UNMAPPED) as process:
        try:
            server = Server(port, process.pid)
            while not is_ready(server):
                if process.poll() is not None:
                    raise RuntimeError(f"{command} exited with {process.returncode}")
                time.sleep(0.05)
            yield server
        finally:
            process.terminate()
