"""What the tests of models and their files share."""

import hashlib
import json
import subprocess

import gguf
import numpy as np
import pytest
from harness import paceline, probe, run
from tiny_models import VOCAB_SIZE

# Keys and values are held as f16, which costs about a tenth of this.
TOLERANCE = 5e-3
# Quantized weights also round activations to 8 bits, which costs 0.02 to 0.04 on these models, here and in llama.cpp.
ROUNDING_NOISE = 0.05

IDS = np.random.default_rng(7).integers(0, VOCAB_SIZE, 80).tolist()


def logits(model, scratch, *flags, ids=IDS):
    probe("logits", model, scratch / "logits.f32", *flags, stdin=" ".join(map(str, ids)))
    return np.fromfile(scratch / "logits.f32", np.float32).reshape(len(ids), -1)


def assert_streaming_changes_no_bit(model, scratch, *flags, ids=IDS):
    """With no expert kept and one buffer, and then with a cache that keeps changing. `flags` come first, and so win."""
    wanted = logits(model, scratch, *flags, ids=ids).tobytes()
    cached = ("--expert-buffers", 3, "--experts-kept", 0.4, "--chunk", 3, "--threads", 2)
    for streaming in ("--expert-buffers", 1), cached:
        assert logits(model, scratch, *flags, *streaming, ids=ids).tobytes() == wanted


def hash_of(arrays):
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16]


def pinned_hash(folder, scratch):
    settings = [("--quant", "f32"), ("--quant", "q8_0", "--chunk", "7"), ("--quant", "q4_0")]
    return hash_of(logits(folder, scratch, *flags) for flags in settings)


def transformers_model(folder):
    import torch
    from transformers import AutoModelForCausalLM, AutoModelForImageTextToText

    torch.set_num_threads(1)
    is_multimodal = "vision_config" in json.loads((folder / "config.json").read_text())
    loader = AutoModelForImageTextToText if is_multimodal else AutoModelForCausalLM
    return loader.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")


def transformers_logits(folder, ids=IDS):
    import torch

    model = transformers_model(folder)
    with torch.no_grad():
        return model(torch.tensor([ids])).logits[0].numpy()


# llama-results sizes its output too small unless the logits fill a multiple of 16 bytes. This text has a multiple of 4
# tokens under each tokenizer used here.
TEXT = "the rain in the north ran on, and then there was an otter at the station by then"


def skip_unless_known(llama_cpp, file):
    said = subprocess.run([llama_cpp / "llama-tokenize", "-m", file, "-p", "x"], capture_output=True).stderr
    if b"unknown model architecture" in said:
        pytest.skip("this llama.cpp is older than the family")


def llama_cpp_logits(llama_cpp, file, scratch, *flags):
    """The ids of TEXT and the logits of each."""
    output = scratch / "results.gguf"
    run(
        llama_cpp / "llama-results",
        "-m",
        file,
        "-p",
        TEXT,
        "--output",
        output,
        "-t",
        1,
        "-c",
        256,
        "-fa",
        "off",
        *flags,
    )
    tensors = {tensor.name: np.array(tensor.data) for tensor in gguf.GGUFReader(output).tensors}
    return tensors["tokens"].tolist(), tensors["logits"].reshape(len(tensors["tokens"]), -1)


def row_errors(got, wanted):
    """For each row: the root mean square of the difference, over the spread of the logits."""
    assert got.shape == wanted.shape
    return np.sqrt(np.mean((got - wanted) ** 2, axis=1)) / wanted.std(axis=1)


def relative_error(got, wanted):
    return row_errors(got, wanted).max()


def convert(model, output, *flags):
    paceline("convert", "-m", model, "-o", output, *flags)
    return output


def inspect(model, *flags):
    return json.loads(paceline("inspect", "--json", "-m", model, *flags).stdout)


def rewrite_gguf(source, output, keys=None, tensors=None, dequantize=False, alignment=None):
    """Copies a file with the gguf package, changing keys and tensors; None removes one.

    A new tensor is an array, or a pair of bytes and their type.
    """
    reader = gguf.GGUFReader(source)
    fields = {name: field for name, field in reader.fields.items() if not name.startswith("GGUF.")}
    keys = keys or {}
    architecture = fields.pop("general.architecture").contents()
    writer = gguf.GGUFWriter(output, keys.get("general.architecture", architecture))
    if alignment:
        writer.add_custom_alignment(alignment)
    for name, field in fields.items():
        if name not in keys:
            writer.add_key_value(name, field.contents(), field.types[0], field.types[1:] and field.types[1] or None)
    for name, value in keys.items():
        if value is not None and name != "general.architecture":
            is_count = type(value) is int and 0 <= value < 2**32  # llama.cpp refuses a signed one
            kind = gguf.GGUFValueType.UINT32 if is_count else gguf.GGUFValueType.get_type(value)
            writer.add_key_value(name, value, kind)
    stored = {tensor.name: (tensor.data, tensor.tensor_type) for tensor in reader.tensors}
    for name, tensor in (stored | (tensors or {})).items():
        data, kind = tensor if isinstance(tensor, tuple) else (tensor, None)
        if dequantize:
            data, kind = gguf.dequantize(data, kind), None
        if data is not None:
            writer.add_tensor(name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return output
