"""A folder of FP8 or MXFP4 weights gives the bits of the same weights as torch and transformers decode them."""

import shutil

import gguf
import numpy as np
import pytest
from families import all_variants, write_variant
from harness import failure
from llama_cpp_converter import convert_with_llama_cpp
from model_tools import ROUNDING_NOISE, assert_streaming_changes_no_bit, convert, inspect, logits, relative_error
from tiny_models import edit_json, write_model

FP8 = {"quant_method": "fp8", "fmt": "e4m3", "activation_scheme": "dynamic"}


def compressed_tensors(**weights):
    group = {"targets": ["Linear"], "weights": {"type": "float", "num_bits": 8, "symmetric": True} | weights}
    settings = {"format": "float-quantized", "sparsity_config": {}, "transform_config": {}, "ignore": ["lm_head"]}
    return {"quant_method": "compressed-tensors", "config_groups": {"group_0": group}} | settings


def load(folder):
    from safetensors.torch import load_file

    return load_file(folder / "model.safetensors")


def copy_with(folder, copy, tensors, quantization=None):
    from safetensors.torch import save_file

    shutil.copytree(folder, copy, dirs_exist_ok=True)
    save_file({name: t.contiguous() for name, t in tensors.items()}, copy / "model.safetensors", {"format": "pt"})
    edit_json(copy / "config.json", quantization_config=quantization)
    return copy


# ---- FP8 ----


def to_fp8(weight, tile, scale_type):
    """Gives the codes, a scale for each tile, and the floats that they stand for. A 0 in `tile` is the whole size."""
    import torch

    rows, cols = weight.shape[-2:]
    height, width = tile[0] or rows, tile[1] or cols
    padded = torch.nn.functional.pad(weight.abs(), (0, -cols % width, 0, -rows % height))
    scales = padded.unflatten(-1, (-1, width)).amax(-1).unflatten(-2, (-1, height)).amax(-2) / 448
    if scale_type == "float8_e8m0fnu":
        scales = 2 ** scales.log2().ceil()
    scales = scales.to(getattr(torch, scale_type))
    each = scales.float().repeat_interleave(height, -2).repeat_interleave(width, -1)[..., :rows, :cols]
    codes = (weight / each).clamp(-448, 448).to(torch.float8_e4m3fn)
    return codes, scales, codes.float() * each


def fp8_tensors(folder, tile, ending="_scale_inv", scale_type="float32", shape=None):
    """The tensors of a quantized folder, and of its decoded twin."""
    stored, decoded = load(folder), load(folder)
    for name, weight in list(stored.items()):
        if weight.ndim > 1 and ("proj" in name or ".c_" in name) and not name.endswith("bias"):
            stored[name], scales, decoded[name] = to_fp8(weight, tile, scale_type)
            stored[name + ending] = scales if shape is None else scales.reshape(shape)
    return stored, decoded


# No size of a block divides the models' sizes, so the last blocks are cut short.
SCHEMES = {
    "blocks": (FP8 | {"weight_block_size": [24, 40]}, {"tile": (24, 40)}),
    "exponents": (FP8 | {"weight_block_size": [24, 40]}, {"tile": (24, 40), "scale_type": "float8_e8m0fnu"}),
    "scalar": (FP8 | {"weight_block_size": None}, {"tile": (0, 0), "shape": (), "scale_type": "bfloat16"}),
    "tensor": (compressed_tensors(strategy="tensor"), {"tile": (0, 0), "ending": "_scale", "shape": (1,)}),
    "channel": (compressed_tensors(strategy="channel"), {"tile": (1, 0), "ending": "_scale", "scale_type": "float16"}),
    "group": (compressed_tensors(strategy="group", group_size=4), {"tile": (1, 4), "ending": "_scale"}),
    "structure": (
        compressed_tensors(strategy="block", block_structure=[40, 24]),
        {"tile": (40, 24), "ending": "_scale"},
    ),
}


def assert_fp8_is_decoded(folder, scratch, scheme):
    quantization, how = SCHEMES[scheme]
    stored, decoded = fp8_tensors(folder, **how)
    quantized, twin = (
        copy_with(folder, scratch / "fp8", stored, quantization),
        copy_with(folder, scratch / "f32", decoded),
    )
    for quant in ("f32", "q8_0"):
        wanted = logits(twin, scratch, "--quant", quant)
        assert logits(quantized, scratch, "--quant", quant).tobytes() == wanted.tobytes(), quant
    assert logits(convert(quantized, scratch / "model.gguf"), scratch).tobytes() == wanted.tobytes()


def test_ministral_has_a_scale_for_each_matrix_and_for_its_input(tmp_path):
    import torch

    folder = write_variant(tmp_path / "model", all_variants()["mistral3"])
    quantization, how = SCHEMES["scalar"]
    stored, decoded = fp8_tensors(folder, **how)
    scales = [name for name in stored if name.endswith("weight_scale_inv")]
    stored |= {name.replace("weight_scale_inv", "activation_scale"): torch.tensor(0.5) for name in scales}
    settings = {"activation_scheme": "static", "dequantize": False, "modules_to_not_convert": ["lm_head"]}
    quantized = copy_with(folder, tmp_path / "fp8", stored, quantization | settings)
    twin = copy_with(folder, tmp_path / "f32", decoded)
    assert logits(quantized, tmp_path).tobytes() == logits(twin, tmp_path).tobytes()


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("llama"))


@pytest.fixture(scope="module")
def gpt_oss(tmp_path_factory):
    return write_variant(tmp_path_factory.mktemp("gpt_oss"), all_variants()["gpt_oss"])


@pytest.mark.parametrize("scheme", SCHEMES)
def test_each_kind_of_fp8_scale(tmp_path, llama, scheme):
    assert_fp8_is_decoded(llama, tmp_path, scheme)


@pytest.mark.parametrize("family", ["gpt2", "qwen3_moe", "qwen3_5_moe_text"])
def test_fp8_in_tensors_that_are_transposed_fused_or_regrouped(tmp_path, family):
    assert_fp8_is_decoded(write_model(tmp_path / "model", family), tmp_path, "blocks")


def test_fp8_in_interleaved_stacks(tmp_path, gpt_oss):
    assert_fp8_is_decoded(gpt_oss, tmp_path, "blocks")


def test_every_fp8_code(tmp_path, llama):
    import torch

    codes = torch.arange(64 * 64).to(torch.uint8).view(torch.float8_e4m3fn).reshape(64, 64)
    name = "model.layers.0.self_attn.o_proj"
    changes = {f"{name}.weight": codes, f"{name}.weight_scale": torch.ones(1), f"{name}.input_scale": torch.ones(1)}
    folder = copy_with(llama, tmp_path / "fp8", load(llama) | changes, compressed_tensors())
    tensors = gguf.GGUFReader(convert(folder, tmp_path / "model.gguf", "--quant", "f32")).tensors
    read = next(tensor.data for tensor in tensors if tensor.name == "blk.0.attn_output.weight")
    np.testing.assert_array_equal(read, codes.float().numpy())
    assert "not finite" in failure("convert", "-m", folder, "-o", tmp_path / "model.gguf")


@pytest.mark.parametrize(
    ("quantization", "message"),
    [
        (None, "has the type F8_E4M3"),
        (FP8, "_scale_inv does not fit"),
        (FP8 | {"weight_block_size": [16, 16]}, "_scale_inv does not fit"),
        (FP8 | {"weight_block_size": [128]}, "weight_block_size"),
        ({"quant_method": "gptq"}, "(gptq) are not supported"),
        (compressed_tensors() | {"format": "pack-quantized"}, "pack-quantized"),
        (compressed_tensors() | {"sparsity_config": {"format": "sparse-24-bitmask"}}, "sparsity_config"),
        (compressed_tensors() | {"transform_config": {"config_groups": {}}}, "transform_config"),
        (compressed_tensors(type="int"), "8-bit floats"),
    ],
)
def test_a_config_that_does_not_explain_the_weights_is_refused(tmp_path, llama, quantization, message):
    stored, _ = fp8_tensors(llama, (24, 40))
    assert message in failure("inspect", "-m", copy_with(llama, tmp_path, stored, quantization))


def test_fp8_without_its_scales_is_refused(tmp_path, llama):
    stored, _ = fp8_tensors(llama, (0, 0))
    del stored["model.layers.1.mlp.up_proj.weight_scale_inv"]
    said = failure("inspect", "-m", copy_with(llama, tmp_path, stored, FP8))
    assert "the scales of tensor model.layers.1.mlp.up_proj.weight are missing" in said


# ---- MXFP4 ----


@pytest.fixture(scope="module")
def mxfp4(tmp_path_factory, gpt_oss):
    """A folder with random codes for the experts' weights, and its decoded twin."""
    import torch
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    chance = torch.Generator().manual_seed(4)
    stored, decoded = load(gpt_oss), load(gpt_oss)
    for name in [name for name in stored if name.endswith(("gate_up_proj", "down_proj"))]:
        experts, inputs, outputs = stored.pop(name).shape
        blocks = torch.randint(256, (experts, outputs, inputs // 32, 16), generator=chance, dtype=torch.uint8)
        scales = torch.randint(119, 123, blocks.shape[:-1], generator=chance, dtype=torch.uint8)
        stored |= {f"{name}_blocks": blocks, f"{name}_scales": scales}
        decoded[name] = convert_moe_packed_tensors(blocks, scales, dtype=torch.float32)
    quantization = {"quant_method": "mxfp4", "modules_to_not_convert": ["model.layers.*.self_attn", "lm_head"]}
    quantized = copy_with(gpt_oss, tmp_path_factory.mktemp("mxfp4"), stored, quantization)
    return quantized, copy_with(gpt_oss, tmp_path_factory.mktemp("f32"), decoded)


def test_mxfp4_is_decoded_as_in_transformers(tmp_path, mxfp4):
    quantized, twin = mxfp4
    assert logits(quantized, tmp_path, "--quant", "f32").tobytes() == logits(twin, tmp_path, "--quant", "f32").tobytes()


def test_mxfp4_is_kept_as_it_is(tmp_path, mxfp4):
    quantized, _ = mxfp4
    file, wanted = convert(quantized, tmp_path / "model.gguf"), logits(quantized, tmp_path).tobytes()
    assert inspect(quantized)["weight_type"] == inspect(file)["weight_type"] == "mxfp4"
    assert logits(file, tmp_path).tobytes() == wanted
    assert logits(quantized, tmp_path, "--isa", "scalar", "--chunk", 1).tobytes() == wanted


def test_mxfp4_experts_are_streamed_as_they_are_stored(tmp_path, mxfp4):
    assert_streaming_changes_no_bit(mxfp4[0], tmp_path)


def test_mxfp4_from_llama_cpps_converter(tmp_path, mxfp4):
    quantized, twin = mxfp4
    theirs = convert_with_llama_cpp(quantized, tmp_path / "theirs.gguf")
    assert relative_error(logits(theirs, tmp_path), logits(twin, tmp_path, "--quant", "f32")) < ROUNDING_NOISE

    def experts_in(file):
        tensors = gguf.GGUFReader(file).tensors
        return {tensor.name: tensor.data.tobytes() for tensor in tensors if "_exps." in tensor.name}

    assert experts_in(convert(quantized, tmp_path / "ours.gguf")) == experts_in(theirs)


def test_mxfp4_with_scales_that_do_not_fit_is_refused(tmp_path, mxfp4):
    stored, name = load(mxfp4[0]), "model.layers.0.mlp.experts.down_proj_scales"
    stored[name] = stored[name][:, :-1]
    assert f"{name} does not fit" in failure(
        "inspect", "-m", copy_with(mxfp4[0], tmp_path, stored, {"quant_method": "mxfp4"})
    )
