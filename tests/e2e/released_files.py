"""Makes tests/e2e/released: what a release stores, written by that release for tiny models with random weights.

    scripts/test-env.sh python tests/e2e/released_files.py PATH/TO/paceline

A cache's keys hash the model's bytes, so nothing that a newer library could change goes into those.
"""

import json
import random
import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import gguf
import numpy as np
import tiny_models

RELEASED = Path(__file__).with_name("released")
SHAPE = {"vocab_size": 273, "hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2, "head_dim": 16}
SHAPE |= {"num_key_value_heads": 1, "num_hidden_layers": 2, "max_position_embeddings": 512, "tie_word_embeddings": True}
DELTA_NET = {"linear_num_key_heads": 1, "linear_num_value_heads": 1, "linear_conv_kernel_dim": 4}
DELTA_NET |= {"linear_key_head_dim": 32, "linear_value_head_dim": 32, "full_attention_interval": 2}
CONFIGS = {
    "llama": SHAPE | {"model_type": "llama", "num_hidden_layers": 1},
    "gemma3": SHAPE | {"model_type": "gemma3_text", "sliding_window": 12, "sliding_window_pattern": 2},
    "qwen3.5": SHAPE | {"model_type": "qwen3_5_text"} | DELTA_NET,
}
ASK = ("run", "-t", "1", "--json", "--temp", "0", "-n", "4", "--ignore-eos", "What does a cache keep?")
BENCH = ("--rounds", "2", "--prompt-reps", "1", "--decode-reps", "1", "--workloads", "tg4", "--config", "plain=-t 1")
BENCH += ("--config", "small=-t 1 -ub 8")
TUNING = ("--rounds", "20", "--workloads", "pp400", "--config", "slow=-t 1 --cpu-isa scalar -ub 64")
TUNING += ("--config", "fast=-t 1 --cpu-isa scalar -ub 1")

# The types that the release ran as Q8_0, by their numbers, and Q8_0 itself.
WIDENED = {"iq2_xxs": 16, "iq2_xs": 17, "iq3_xxs": 18, "iq1_s": 19, "iq3_s": 21, "iq2_s": 22, "iq1_m": 29, "mxfp4": 39}
RETYPED = WIDENED | {"q8_0": 8}
CONFIGS["wide"] = CONFIGS["llama"] | {"intermediate_size": 256}


def write_folder(parent, name):
    folder, config, chance = parent / name, CONFIGS[name], random.Random(1)
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    tiny_models.write_tokenizer(folder)
    header, data = {}, b""
    for key, tensor in sorted(tiny_models.make_weights(config).items()):
        values = np.array([chance.random() - 0.5 for _ in range(tensor.size)], "<f4").tobytes()
        header[key] = {"dtype": "F32", "shape": tensor.shape, "data_offsets": [len(data), len(data) + len(values)]}
        data += values
    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
    return folder


def write_retyped(wide, name, output):
    """Gives one matrix a type that is no larger than Q8_0, in place. Its bytes are a valid block of any type."""
    tensor = next(tensor for tensor in gguf.GGUFReader(wide).tensors if "ffn_down" in tensor.name)
    data = bytearray(wide.read_bytes())
    struct.pack_into(
        "<I", data, tensor.field.offset + sum(part.nbytes for part in tensor.field.parts[:4]), RETYPED[name]
    )
    data[tensor.data_offset : tensor.data_offset + tensor.n_bytes] = b"\x11" * tensor.n_bytes
    output.write_bytes(data)
    return output


def record(program, scratch):
    def run(*args):
        done = subprocess.run(
            [program, *args], cwd=scratch, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, check=True
        )
        return done.stdout

    for name in CONFIGS:
        write_folder(scratch, name)
    run("convert", "-m", "llama", "-o", "llama.gguf")
    run("convert", "-m", "wide", "-o", "wide.gguf")
    for name in RETYPED:
        run(*ASK, "-m", write_retyped(scratch / "wide.gguf", name, scratch / f"{name}.gguf"), "--cache-dir", "retyped")
    replies = {}
    for name in ("llama.gguf", "gemma3", "qwen3.5"):
        reply = json.loads(run(*ASK, "-m", name, "--cache-dir", "cache"))
        replies[name] = {key: reply[key] for key in ("tokens", "logprobs")}
    (scratch / "replies.json").write_text(json.dumps(replies) + "\n")
    for flags in ((*BENCH, "--json", "bench.json"), (*TUNING, "--emit-recipe", "recipes.json")):
        run("bench", "-m", "llama.gguf", "--serve-command", "./paceline serve", *flags)
    shutil.rmtree(RELEASED, ignore_errors=True)
    shutil.copytree(scratch / "cache", RELEASED / "cache")
    shutil.copytree(scratch / "retyped", RELEASED / "retyped")
    for name in ("llama.gguf", "wide.gguf", "replies.json", "bench.json", "recipes.json"):
        shutil.copyfile(scratch / name, RELEASED / name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copy(sys.argv[1], Path(scratch) / "paceline")
        record("./paceline", Path(scratch))
