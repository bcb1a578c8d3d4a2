"""The forms that gpt-oss takes in the files of llama.cpp, old and new, and in those of Ollama."""

import json
import struct

import gguf
import numpy as np
import pytest
from families import all_variants, write_variant
from harness import failure
from llama_cpp_converter import SOURCE, convert_with_llama_cpp
from model_tools import (
    TOLERANCE,
    assert_streaming_changes_no_bit,
    convert,
    inspect,
    logits,
    relative_error,
    rewrite_gguf,
)
from serving import Server
from tiny_models import edit_json, write_json

MXFP4 = gguf.GGMLQuantizationType.MXFP4


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_variant(tmp_path_factory.mktemp("model"), all_variants()["gpt_oss"])


def test_yarn_is_not_truncated_whether_or_not_the_file_says_so(tmp_path, folder):
    theirs = convert_with_llama_cpp(folder, tmp_path / "theirs.gguf")
    wanted = logits(folder, tmp_path, "--quant", "f32")
    for truncate in (False, None, True):
        file = rewrite_gguf(theirs, tmp_path / "file.gguf", {"gpt-oss.rope.scaling.yarn_truncate": truncate})
        assert (relative_error(logits(file, tmp_path), wanted) < TOLERANCE) == (not truncate)


def test_a_config_without_its_rope_scaling_is_refused(tmp_path, folder):
    write_json(tmp_path / "config.json", json.loads((folder / "config.json").read_text()))
    edit_json(tmp_path / "config.json", rope_scaling=None)
    assert "rope_scaling" in failure("inspect", "-m", tmp_path)


@pytest.fixture(scope="module")
def plain(tmp_path_factory, folder):
    """A file as llama.cpp writes it, with MXFP4 experts."""
    scratch = tmp_path_factory.mktemp("plain")
    floats = convert(folder, scratch / "f32.gguf", "--quant", "f32")
    experts = [tensor for tensor in gguf.GGUFReader(floats).tensors if tensor.name.endswith("_exps.weight")]
    return rewrite_gguf(
        floats, scratch / "plain.gguf", {}, {t.name: (gguf.quantize(t.data, MXFP4), MXFP4) for t in experts}
    )


def with_neighbouring_codes(data):
    blocks = data.reshape(-1, 17)
    codes = np.concatenate([blocks[:, 1:] & 15, blocks[:, 1:] >> 4], axis=1)
    return np.concatenate([blocks[:, :1], codes[:, ::2] | codes[:, 1::2] << 4], axis=1).reshape(data.shape)


def renumber_mxfp4(file):
    """The gguf package cannot write Ollama's number for the type, which follows a tensor's name and shape."""
    places = [
        t.field.offset + 12 + len(t.name) + 8 * len(t.shape)
        for t in gguf.GGUFReader(file).tensors
        if t.tensor_type == MXFP4
    ]
    contents = bytearray(file.read_bytes())
    for place in places:
        struct.pack_into("<I", contents, place, 4)
    file.write_bytes(contents)


def as_ollama(plain, output, is_first_release):
    """The first release also fuses Q, K and V, interleaves the gates with the ups, and has its own MXFP4."""
    reader = gguf.GGUFReader(plain)
    own = {
        name.removeprefix("gpt-oss."): f.contents() for name, f in reader.fields.items() if name.startswith("gpt-oss.")
    }
    drops = ["expert_feed_forward_length", "rope.scaling.type", "rope.scaling.yarn_truncate", "rope.dimension_count"]
    drops += ["attention.sliding_window_pattern", "vocab_size"]
    keys = {f"gpt-oss.{name}": None for name in own} | {
        f"gptoss.{name}": own[name] for name in own if name not in drops
    }
    keys |= {"general.architecture": "gptoss", "tokenizer.ggml.pre": "default", "tokenizer.chat_template": None}
    keys |= {name: None for name in reader.fields if name.startswith("paceline.")}

    tensors = {}
    for tensor in reader.tensors:
        name = tensor.name.replace("attn_output", "attn_out").replace("post_attention_norm", "ffn_norm")
        tensors[name.replace("sinks.weight", "sinks")] = np.array(tensor.data)
    for name in list(tensors) if is_first_release else []:
        if "attn_q." in name:
            parts = [tensors.pop(name.replace("_q.", f"_{part}.")) for part in "qkv"]
            tensors[name.replace("_q.", "_qkv.")] = np.concatenate(parts)
        if "gate_exps" in name:
            pairs = np.stack([tensors.pop(name), tensors.pop(name.replace("gate_exps", "up_exps"))], axis=2)
            tensors[name.replace("gate_exps", "gate_up_exps")] = pairs.reshape(len(pairs), -1, *pairs.shape[3:])
    for name, data in tensors.items():
        if data.dtype == np.uint8:
            tensors[name] = (with_neighbouring_codes(data) if is_first_release else data, MXFP4)
    rewrite_gguf(plain, output, keys, {tensor.name: None for tensor in reader.tensors} | tensors)
    if is_first_release:
        renumber_mxfp4(output)
    return output


@pytest.mark.parametrize("is_first_release", [True, False])
def test_ollamas_file_is_the_same_model(tmp_path, plain, is_first_release):
    blob, wanted = as_ollama(plain, tmp_path / "sha256-0123", is_first_release), logits(plain, tmp_path).tobytes()
    assert logits(blob, tmp_path).tobytes() == wanted
    assert logits(convert(blob, tmp_path / "again.gguf"), tmp_path).tobytes() == wanted
    assert inspect(blob)["tool_format"] == "harmony"
    assert_streaming_changes_no_bit(blob, tmp_path)


def test_ollamas_file_gets_the_prompts_of_the_published_template(tmp_path, plain):
    members = {"city": {"type": "string", "description": "Where"}, "days": {"type": "integer", "default": 1}}
    members |= {"unit": {"type": "string", "enum": ["C", "F"]}, "hours": {"type": "array", "items": {"type": "number"}}}
    weather = {"name": "weather", "description": "A forecast"}
    weather |= {"parameters": {"type": "object", "properties": members, "required": ["city"]}}
    clock = {"name": "clock", "description": "The time", "parameters": {"type": "object", "properties": {}}}
    tools = [{"type": "function", "function": function} for function in (weather, clock)]
    call = {"id": "1", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Oslo"}'}}
    turn = [
        {"role": "user", "content": "Is it cold?"},
        {"role": "assistant", "reasoning_content": "Ask.", "tool_calls": [call]},
    ]
    turn += [{"role": "tool", "tool_call_id": "1", "content": "Snow"}]
    history = [{"role": "system", "content": "Be brief."}, *turn, {"role": "assistant", "content": "Yes."}, *turn]
    requests = [{"messages": turn[:1]}, {"messages": history, "tools": tools, "reasoning_effort": "high"}]

    def prompts(*flags):
        with Server(blob, *flags) as server:
            pinned = {"chat_template_kwargs": {"today": "2025-01-31"}}
            return [server.ask("/apply-template", **request, **pinned)["prompt"] for request in requests]

    blob = as_ollama(plain, tmp_path / "sha256-0123", False)
    assert prompts() == prompts("--chat-template-file", SOURCE / "models/templates/openai-gpt-oss-120b.jinja")
