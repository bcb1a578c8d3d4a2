"""Whole models in the types of 1 to 4 bits, from llama.cpp's quantizer and converter, against llama.cpp."""

import subprocess
from dataclasses import replace

import gguf
import numpy as np
import pytest
from families import all_variants, write_variant
from harness import failure, run
from llama_cpp_converter import convert_with_llama_cpp
from model_tools import (
    ROUNDING_NOISE,
    TOLERANCE,
    assert_streaming_changes_no_bit,
    convert,
    inspect,
    llama_cpp_logits,
    logits,
    relative_error,
    rewrite_gguf,
    row_errors,
    skip_unless_known,
)
from test_quantized_folders import copy_with, load
from tiny_models import write_model

# The quantizer takes seconds to prepare the codebook of IQ1, so the two types that use it share a file.
KINDS = ["iq1_s+iq1_m", "iq2_xxs", "iq2_xs", "iq2_s", "iq3_xxs", "iq3_s"]
KINDS += ["mxfp4", "nvfp4", "q1_0", "q2_0", "tq1_0", "tq2_0"]


def write_wide(folder, name, **changes):
    variant = all_variants()[name]
    return write_variant(folder, replace(variant, config=variant.config | changes))


def write_qwen(folder, width, **changes):
    """Every expert is chosen, so that rounding cannot change the choice."""
    config = {"hidden_size": width, "moe_intermediate_size": width, "num_experts": 2, "num_experts_per_tok": 2}
    config |= {"num_attention_heads": 4, "head_dim": width // 4, "decoder_sparse_step": 1, "mlp_only_layers": []}
    return write_wide(folder, "qwen3_moe-dense-layers", **config | {"num_hidden_layers": 1} | changes)


# ---- From llama-quantize ----


@pytest.fixture(scope="module")
def floats(tmp_path_factory):
    """A file with dense matrices and experts whose rows are of 256, and an importance matrix of ones for it."""
    scratch = tmp_path_factory.mktemp("floats")
    file = convert(write_qwen(scratch / "model", 256), scratch / "f32.gguf", "--quant", "f32")
    writer = gguf.GGUFWriter(scratch / "ones.gguf", "imatrix")
    writer.add_array("imatrix.datasets", ["ones"])
    writer.add_uint32("imatrix.chunk_count", 1)
    writer.add_uint32("imatrix.chunk_size", 1)
    for tensor in gguf.GGUFReader(file).tensors:
        matrices = len(tensor.data) if tensor.data.ndim == 3 else 1
        writer.add_tensor(f"{tensor.name}.in_sum2", np.ones((matrices, tensor.data.shape[-1]), np.float32))
        writer.add_tensor(f"{tensor.name}.counts", np.ones((matrices, 1), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return file, scratch / "ones.gguf"


@pytest.mark.parametrize("kind", KINDS)
def test_files_from_llama_quantize(tmp_path, llama_cpp, floats, kind):
    if kind == "q2_0" and b" Q2_0" not in subprocess.run([llama_cpp / "llama-quantize"], capture_output=True).stdout:
        pytest.skip("this llama.cpp is older than the type")
    file = tmp_path / "quantized.gguf"
    first, last = kind.split("+")[0], kind.split("+")[-1]
    types = ["--tensor-type", f"(attn_q|ffn_up_exps).weight={first}", "--tensor-type", f"weight={last}"]
    types += ["--token-embedding-type", last, "--output-tensor-type", first]
    run(llama_cpp / "llama-quantize", "--imatrix", floats[1], *types, floats[0], file, "Q8_0", 1)
    held = inspect(file)["types"]
    assert set(held) == {"f32", first, last}
    assert sum(usage["bytes"] for usage in held.values()) < 1.1 * file.stat().st_size

    ids, theirs = llama_cpp_logits(llama_cpp, file, tmp_path)
    ours = logits(file, tmp_path, ids=ids)
    exact = logits(convert(file, tmp_path / "decoded.gguf", "--quant", "f32"), tmp_path, ids=ids)
    for wanted in (exact, theirs):  # rounding the activations costs a typical row 0.02, and an unlucky one 0.05
        assert np.median(row_errors(ours, wanted)) < 0.7 * ROUNDING_NOISE
        assert relative_error(ours, wanted) < 1.5 * ROUNDING_NOISE
    assert logits(convert(file, tmp_path / "copy.gguf"), tmp_path, "--chunk", "1", ids=ids).tobytes() == ours.tobytes()


# ---- NVFP4 with scales, from llama.cpp's converter ----

E2M1 = [0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6]


def as_modelopt(folder, scratch):
    """Gives a folder of random NVFP4 weights as NVIDIA's ModelOpt stores them, and one of the floats they stand for."""
    import torch

    stored, decoded, random = load(folder), load(folder), torch.Generator().manual_seed(1)
    for name in [name for name in stored if name.endswith("_proj.weight")]:
        rows, cols = stored[name].shape
        codes = torch.randint(16, (rows, cols), generator=random)
        scales = (448 * torch.rand(rows, cols // 16, generator=random)).to(torch.float8_e4m3fn)
        scale = (0.3 + torch.rand((), generator=random)) / 750 / cols**0.5
        decoded[name] = torch.tensor(E2M1)[codes] * scales.float().repeat_interleave(16, 1) * scale
        stored[name] = (codes[:, 0::2] | codes[:, 1::2] << 4).to(torch.uint8)
        stored |= {f"{name}_scale": scales, f"{name}_scale_2": scale}
        stored[name.replace(".weight", ".input_scale")] = torch.tensor(0.01)
        if name.endswith(("k_proj.weight", "v_proj.weight")):
            stored[name.replace("weight", f"{name.split('.')[-2][0]}_scale")] = torch.tensor(0.02)
    settings = {"quant_method": "modelopt", "quant_algo": "NVFP4"}
    return copy_with(folder, scratch / "modelopt", stored, settings), copy_with(folder, scratch / "twin", decoded)


def write_llama(folder):
    """Its file interleaves the rows of each head."""
    return write_model(folder, "llama", hidden_size=64, intermediate_size=192)


def write_gemma(folder):
    """The converter multiplies the scales of the experts' weights into a tensor that this family has anyway."""
    from safetensors.torch import save_file

    sizes = {"hidden_size": 64, "intermediate_size": 64, "moe_intermediate_size": 64}
    stacked, apart = load(write_wide(folder, "gemma4-26b-a4b", **sizes, num_experts=2, top_k_experts=2)), {}
    for name in [name for name in stacked if name.endswith(("experts.gate_up_proj", "experts.down_proj"))]:
        stem, parts = name.rpartition(".")[0], name.rpartition(".")[2].split("_")[:-1]
        for expert, matrix in enumerate(stacked.pop(name)):
            halves = zip(parts, matrix.chunk(len(parts)), strict=True)
            apart |= {f"{stem}.{expert}.{part}_proj.weight": half.clone() for part, half in halves}
    save_file(stacked | apart, folder / "model.safetensors", {"format": "pt"})
    return folder


WRITERS = {"llama": write_llama, "experts": lambda folder: write_qwen(folder, 64), "gemma4": write_gemma}


@pytest.fixture(scope="module", params=WRITERS)
def nvfp4(request, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("nvfp4")
    quantized, twin = as_modelopt(WRITERS[request.param](scratch / "model"), scratch)
    return convert_with_llama_cpp(quantized, scratch / "nvfp4.gguf"), twin


def test_nvfp4_has_the_weights_that_modelopt_stored(tmp_path, nvfp4):
    file, twin = nvfp4
    wanted = logits(twin, tmp_path, "--quant", "f32")
    assert set(inspect(file)["types"]) == {"f32", "nvfp4"}
    assert relative_error(logits(convert(file, tmp_path / "f32.gguf", "--quant", "f32"), tmp_path), wanted) < TOLERANCE
    assert relative_error(logits(file, tmp_path), wanted) < ROUNDING_NOISE
    if inspect(file)["experts"]:
        assert_streaming_changes_no_bit(file, tmp_path)


def test_convert_keeps_nvfp4_with_its_scales_and_llama_cpp_agrees(tmp_path, llama_cpp, nvfp4):
    copy = convert(nvfp4[0], tmp_path / "copy.gguf")
    assert logits(copy, tmp_path).tobytes() == logits(nvfp4[0], tmp_path).tobytes()
    skip_unless_known(llama_cpp, copy)
    ids, theirs = llama_cpp_logits(llama_cpp, copy, tmp_path)
    assert relative_error(logits(copy, tmp_path, ids=ids), theirs) < 1.5 * ROUNDING_NOISE


@pytest.mark.parametrize("nvfp4", ["experts"], indirect=True)
def test_scales_that_do_not_fit_are_refused_by_name(tmp_path, nvfp4):
    for name, scales, words in [
        ("blk.0.ffn_up_exps.scale", np.ones(1, np.float32), "has the shape [1], but the config calls for [2]"),
        ("blk.0.attn_q.scale", np.ones(64, np.float32), "has the shape [64], but the config calls for [1]"),
        ("blk.0.attn_q.scale", np.ones(1, np.float16), "holds f16 scales for nvfp4 weights"),
        ("token_embd.scale", np.ones(1, np.float32), "holds f32 scales for f32 weights"),
        ("blk.0.attn_q.pre_quant_scale", np.ones(64, np.float32), "has no place"),
    ]:
        file = rewrite_gguf(nvfp4[0], tmp_path / "bad.gguf", tensors={name: scales})
        assert f"{name} {words}" in failure("inspect", "-m", file)
