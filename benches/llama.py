"""Times the `llama` example beside llama.cpp's Vulkan back end, on Llamas of random weights.

    cargo build --release --all-features --example llama
    python3 benches/llama.py target/release/examples/llama path/to/llama-bench

It needs the packages gguf and numpy, and 5 GB in the temporary folder.
"""

import argparse
import json
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Format
from numpy.typing import NDArray

VOCABULARY, HEADS, KEY_HEADS = 128256, 32, 8
# For each format, the byte offset and the value of each f16 scale. These give weights a deviation of about 0.02.
SCALES = {Format.Q4_K: [(0, 7e-5), (2, 5.25e-4)], Format.Q6_K: [(208, 1.5e-5)]}


@dataclass(frozen=True)
class Model:
    layers: int
    width: int
    hidden: int
    shares_embeddings: bool
    usual: Format
    # Q4_K_M keeps more bits in the output's weights, and in v and the MLP's last matrix of half the layers.
    finer: Format


MODELS = {
    "8B Q4_K_M": Model(32, 4096, 14336, False, Format.Q4_K, Format.Q6_K),
    "1B Q4_K_M": Model(16, 2048, 8192, True, Format.Q4_K, Format.Q6_K),
    "1B F16": Model(16, 2048, 8192, True, Format.F16, Format.F16),
}


@cache
def random_bytes(rows: int, columns: int, kind: Format) -> NDArray[np.uint8]:
    rng, distinct = np.random.default_rng(0), 251
    weights, size = gguf.GGML_QUANT_SIZES[kind]
    if kind == Format.F16:
        some = rng.normal(0, 0.02, distinct * columns).astype(np.float16).view(np.uint8)
    else:
        some = rng.integers(256, size=(distinct * columns // weights, size), dtype=np.uint8)
        for at, scale in SCALES[kind]:
            some[:, at : at + 2] = np.array([scale], np.float16).view(np.uint8)
    return np.resize(some, (rows, columns // weights * size))


def write(path: Path, model: Model) -> None:
    file, width, key_width = gguf.GGUFWriter(path, "llama"), model.width, model.width // HEADS * KEY_HEADS
    file.add_block_count(model.layers)
    file.add_context_length(16384)
    file.add_embedding_length(width)
    file.add_feed_forward_length(model.hidden)
    file.add_head_count(HEADS)
    file.add_head_count_kv(KEY_HEADS)
    file.add_layer_norm_rms_eps(1e-5)
    file.add_vocab_size(VOCABULARY)
    file.add_tokenizer_model("none")

    matrices = {"token_embd" if model.shares_embeddings else "output": (VOCABULARY, width, model.finer)}
    matrices.setdefault("token_embd", (VOCABULARY, width, model.usual))
    norms = ["output_norm"]
    for layer in range(model.layers):
        varying = [model.usual, model.finer][layer % 2]
        norms += [f"blk.{layer}.attn_norm", f"blk.{layer}.ffn_norm"]
        matrices |= {
            f"blk.{layer}.attn_q": (width, width, model.usual),
            f"blk.{layer}.attn_k": (key_width, width, model.usual),
            f"blk.{layer}.attn_v": (key_width, width, varying),
            f"blk.{layer}.attn_output": (width, width, model.usual),
            f"blk.{layer}.ffn_gate": (model.hidden, width, model.usual),
            f"blk.{layer}.ffn_up": (model.hidden, width, model.usual),
            f"blk.{layer}.ffn_down": (width, model.hidden, varying),
        }
    for name, (rows, columns, kind) in matrices.items():
        file.add_tensor(f"{name}.weight", random_bytes(rows, columns, kind), raw_dtype=kind)
    for name in norms:
        file.add_tensor(f"{name}.weight", np.ones(width, np.float32))
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()


def ours(example: str, path: Path) -> dict[str, float]:
    table = subprocess.check_output([example, "--model", path, "--bench"], text=True)
    return {work: float(rate) for work, rate in re.findall(r"^\| (.+) \| ([\d.]+) \|$", table, re.MULTILINE)}


def theirs(bench: str, path: Path, settings: dict[str, str]) -> dict[str, float]:
    options = ["-ngl", "99", "-fa", "1", "-p", "512", "-n", "128", "-d", "0,8192", "-r", "3", "-o", "json"]
    output = subprocess.check_output(
        [bench, "-m", path, *options], env=os.environ | settings, stderr=subprocess.DEVNULL
    )
    rates = {}
    for test in json.loads(output):
        if "Vulkan" not in test["backends"]:
            raise SystemExit(f"{bench} ran on {test['backends']}, and not on Vulkan")
        rates[f"{'512 at once' if test['n_prompt'] else 'each token'} after {test['n_depth']}"] = max(
            test["samples_ts"]
        )
    return rates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("example", help="a release build of the llama example")
    parser.add_argument("bench", help="llama-bench, built with the Vulkan back end")
    arguments = parser.parse_args()
    print("| Tokens a second | widetile | llama.cpp | With the extension | Speed over the better |")
    print("|---|--:|--:|--:|--:|")
    for name, model in MODELS.items():
        with tempfile.TemporaryDirectory() as folder:
            write(path := Path(folder, "model.gguf"), model)
            modes = [theirs(arguments.bench, path, settings) for settings in ({"GGML_VK_DISABLE_COOPMAT2": "1"}, {})]
            for work, own in ours(arguments.example, path).items():
                plain, extended = (mode[work] for mode in modes)
                figures = f"{own:,.0f} | {plain:,.0f} | {extended:,.0f} | {own / max(plain, extended):.2f}"
                print(f"| {name}, {work} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
