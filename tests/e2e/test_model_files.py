"""What is read from a model's files, what `convert` carries over, and what bad files give."""

import json
import os
import resource
import shutil
import signal
import struct
import subprocess
import time

import gguf
import numpy as np
import pytest
import tiny_models
from harness import PACELINE, paceline, run
from model_tools import TOLERANCE, convert, inspect, logits, relative_error, rewrite_gguf
from tiny_models import END_OF_TEXT, IM_END, IM_START, THINK, edit_json, write_json, write_model, write_weights

LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 269060552\n"


@pytest.fixture
def folder(tmp_path):
    return write_model(tmp_path / "modèle à moi")


@pytest.fixture
def file(tmp_path, folder):
    return convert(folder, tmp_path / "model.gguf")


def change_weights(folder, **changes):
    weights = tiny_models.make_weights(json.loads((folder / "config.json").read_text())) | changes
    write_weights(folder, {name: tensor for name, tensor in weights.items() if tensor is not None})


def assert_one_line(stderr, *words):
    assert stderr.count("\n") == 1, stderr
    for word in words:
        assert str(word) in stderr


def assert_refused(model, *words):
    result = paceline("inspect", "-m", model, expect=1)
    assert result.stdout == ""
    assert_one_line(result.stderr, *words)


def split(llama_cpp, file):
    run(llama_cpp / "llama-gguf-split", "--split-max-tensors", 8, file, file.parent / "part")
    return sorted(file.parent.glob("part-*.gguf"))


# ---- Layouts ----


def test_shards_give_the_bits_of_one_file(tmp_path, folder):
    sharded = write_model(tmp_path / "sharded", shards=3)
    assert logits(sharded, tmp_path).tobytes() == logits(folder, tmp_path).tobytes()
    (sharded / "model-00002-of-00003.safetensors").unlink()
    assert_refused(sharded, "model-00002-of-00003.safetensors")


def test_any_part_of_a_split_gguf_opens_it(tmp_path, llama_cpp, file):
    parts = split(llama_cpp, file)
    wanted = logits(file, tmp_path).tobytes()
    assert len(parts) == 3
    for model in (*parts, convert(parts[1], tmp_path / "joined.gguf")):
        assert logits(model, tmp_path).tobytes() == wanted

    assert_refused(shutil.copy(parts[0], tmp_path / "renamed.gguf"), "-00001-of-00003.gguf")
    shutil.copy(parts[1], parts[2])
    assert_refused(parts[0], parts[2].name, "holds part 2 of 3")
    parts[2].unlink()
    assert_refused(parts[0], parts[2].name, "missing")


def test_version_2_and_another_alignment(tmp_path, file):
    other = rewrite_gguf(file, tmp_path / "other.gguf", alignment=256)
    other.write_bytes(b"GGUF" + struct.pack("<I", 2) + other.read_bytes()[8:])
    wanted = logits(file, tmp_path).tobytes()
    assert logits(other, tmp_path).tobytes() == wanted
    assert logits(convert(other, tmp_path / "back.gguf"), tmp_path).tobytes() == wanted


def test_tensors_that_hold_nothing_learned_are_passed_over(tmp_path, folder):
    wanted = logits(folder, tmp_path).tobytes()
    change_weights(folder, **{"model.layers.0.self_attn.rotary_emb.inv_freq": np.ones(8, np.float32)})
    assert logits(folder, tmp_path).tobytes() == wanted


# ---- How weights are held ----


@pytest.mark.parametrize("tied", [False, True])
def test_q4_0_keeps_the_head_at_q8_0(tmp_path, tied):
    file = convert(write_model(tmp_path / "model", tie_word_embeddings=tied), tmp_path / "out.gguf", "--quant", "q4_0")
    types = {tensor.name: tensor.tensor_type.name for tensor in gguf.GGUFReader(file).tensors}
    assert [name for name in types if types[name] == "Q8_0"] == ["token_embd.weight" if tied else "output.weight"]
    assert types["blk.0.ffn_up.weight"] == "Q4_0"


def test_a_tied_head_that_differs_in_one_value_is_used(tmp_path):
    folder = write_model(tmp_path / "model", tie_word_embeddings=True, vocab_size=8192)
    tied = logits(folder, tmp_path, "--quant", "f32")
    head = tiny_models.make_weights(json.loads((folder / "config.json").read_text()))["model.embed_tokens.weight"]
    head[30, 0] += 1
    change_weights(folder, **{"lm_head.weight": head})
    assert np.flatnonzero((logits(folder, tmp_path, "--quant", "f32") != tied).any(axis=0)).tolist() == [30]


def test_rows_that_are_not_whole_blocks_fall_back_to_f16(tmp_path):
    result = paceline("inspect", "--json", "-m", write_model(tmp_path / "model", intermediate_size=100))
    assert_one_line(result.stderr, "down_proj", "f16")
    assert json.loads(result.stdout)["types"]["f16"] == {"tensors": 2, "parameters": 12800, "bytes": 25600}


def test_quant_does_not_apply_to_a_gguf_and_says_so(file):
    result = paceline("inspect", "--json", "-m", file, "--quant", "q4_0")
    assert_one_line(result.stderr, "as stored")
    assert json.loads(result.stdout)["weight_type"] == "q8_0"


def test_inspect_counts_memory(tmp_path):
    folder = write_model(tmp_path / "modèle à moi", "qwen3")
    file = convert(folder, tmp_path / "model.gguf")
    tensors = gguf.GGUFReader(file).tensors
    weight_bytes = sum(int(tensor.n_bytes) for tensor in tensors)
    per_token = 2 * 2 * 2 * 32 * 2  # layers, K and V, heads, head size, f16
    report = inspect(folder, "-c", 1000, "--kv-type", "f16")
    assert report["parameters"] == sum(int(tensor.n_elements) for tensor in tensors)
    assert report["memory"] == {
        "tokens": 1000,
        "weight_bytes": weight_bytes,
        "kv_bytes_per_token": per_token,
        "kv_bytes": 1000 * per_token,
        "total_bytes": weight_bytes + 1000 * per_token,
        "expert_bytes": 0,
        "least_bytes": weight_bytes + 1000 * per_token,
    }
    assert inspect(folder, "--kv-type", "q8_0")["memory"]["kv_bytes_per_token"] < per_token
    text = paceline("inspect", "-m", file, "-c", 4096, "--kv-type", "f16").stdout
    for words in ("modèle à moi", "qwen3", "q8_0", "<|im_end|>", "4096 tokens", "2.0 MiB"):
        assert words in text


# ---- Templates, end tokens, sampling ----


def test_convert_carries_everything_over(tmp_path, folder):
    templates = [{"name": "tool_use", "template": "with tools"}, {"name": "default", "template": "größe"}]
    edit_json(folder / "tokenizer_config.json", chat_template=templates)
    edit_json(folder / "config.json", eos_token_id=[IM_START, 7])
    sampling = {"temperature": 0.6, "top_k": 20, "top_p": 0.95, "min_p": 0.01}
    write_json(folder / "generation_config.json", sampling | {"repetition_penalty": 1.1, "eos_token_id": [THINK, 7, 9]})
    report = inspect(folder)
    assert report["end_tokens"] == [IM_END, IM_START, 7, THINK, 9]
    assert report["sampling"] == sampling | {"repeat_penalty": 1.1}
    assert (report["chat_template"], report["tool_chat_template"]) == ("größe", "with tools")

    file = convert(folder, tmp_path / "model.gguf")
    assert inspect(file) == report
    assert inspect(convert(file, tmp_path / "again.gguf")) == report
    fields, keys = gguf.GGUFReader(file).fields, gguf.Keys
    assert fields[keys.Tokenizer.CHAT_TEMPLATE].contents() == "größe"
    assert fields[keys.Tokenizer.EOT_ID].contents() == IM_START
    assert fields[keys.General.SAMPLING_TOP_K].contents() == 20
    assert fields[keys.General.SAMPLING_TEMP].contents() == np.float32(0.6)


def test_sampling_defaults_that_are_absent_or_greedy(folder):
    assert inspect(folder)["sampling"] == {}
    write_json(folder / "generation_config.json", {"do_sample": False, "temperature": 0.7, "top_k": None})
    assert inspect(folder)["sampling"] == {"temperature": 0}
    write_json(folder / "generation_config.json", {"top_p": 7})
    assert_refused(folder, "generation_config.json", "top_p")


@pytest.mark.parametrize(
    ("name", "on", "off"),
    [
        ("begin_suppress_tokens", [5], []),
        ("bad_words_ids", [[5]], None),
        ("stop_strings", ["t"], ["<|im_end|>"]),
        ("no_repeat_ngram_size", 3, 0),
        ("eta_cutoff", 0.2, 0.0),
        ("min_new_tokens", 5, 0),
        ("forced_bos_token_id", 0, None),
    ],
)
def test_a_generation_setting_that_is_not_applied_is_refused_unless_it_is_off(folder, name, on, off):
    report = inspect(folder)
    write_json(folder / "generation_config.json", {name: off, "max_new_tokens": 2048, "cache_implementation": "hybrid"})
    assert inspect(folder) == report
    write_json(folder / "generation_config.json", {name: on})
    assert_refused(folder, "generation_config.json", name, "remove it")


def test_a_stop_token_is_honoured_and_a_suggested_penalty_is_named(folder):
    write_json(folder / "generation_config.json", {"stop_strings": "<|im_start|>", "presence_penalty": 1.5})
    assert IM_START in inspect(folder)["end_tokens"]
    assert_one_line(paceline("inspect", folder).stderr, "presence_penalty", "--presence-penalty")


def test_sampling_keys_of_a_gguf_are_applied_refused_or_named(tmp_path, file):
    def with_keys(**keys):
        return rewrite_gguf(file, tmp_path / "keys.gguf", {f"general.sampling.{k}": v for k, v in keys.items()})

    assert not paceline(
        "inspect", with_keys(mirostat=0, mirostat_tau=5.0, xtc_probability=0.0, penalty_last_n=9)
    ).stderr
    assert_one_line(paceline("inspect", with_keys(mirostat=2)).stderr, "general.sampling.mirostat is not applied")
    assert_one_line(paceline("inspect", with_keys(xtc_probability=0.5)).stderr, "general.sampling.xtc_probability")
    assert inspect(with_keys(penalty_repeat=2.0, penalty_last_n=0))["sampling"] == {"repeat_penalty": 1}
    assert_one_line(paceline("inspect", with_keys(penalty_repeat=2.0, penalty_last_n=64)).stderr, "--repeat-last-n")


def test_settings_that_change_nothing_are_accepted(folder):
    report = inspect(folder)
    idle = {"norm_type": "rms_norm", "use_post_norm": False, "swiglu_limit": None, "rope_scaling": {"factor": 1.0}}
    edit_json(folder / "config.json", architectures=["LlamaModel"], dual_chunk_attention_config={}, **idle)
    assert inspect(folder) == report


def test_the_context_ends_where_dual_chunk_attention_would_begin(folder):
    chunks = {"chunk_size": 64, "local_size": 8, "original_max_position_embeddings": 48}
    edit_json(folder / "config.json", dual_chunk_attention_config=chunks)
    assert "context        48 tokens" in paceline("inspect", folder).stdout


def test_two_rope_bases_must_agree(tmp_path, file):
    keys = {"llama.rope.freq_base": 50.0, "llama.rope.global.freq_base": 50.0}
    rewrite_gguf(file, tmp_path / "same.gguf", keys)
    assert inspect(tmp_path / "same.gguf") == inspect(file)
    rewrite_gguf(file, tmp_path / "other.gguf", keys | {"llama.rope.freq_base": 60.0})
    assert_refused(tmp_path / "other.gguf", "llama.rope.global.freq_base is 50, but llama.rope.freq_base is 60")


def test_where_the_template_comes_from(tmp_path):
    folder = write_model(tmp_path / "model", chat_template=None)
    assert inspect(folder)["chat_template"] is None
    write_json(folder / "chat_template.json", {"chat_template": "first"})
    assert inspect(folder)["chat_template"] == "first"
    edit_json(folder / "tokenizer_config.json", chat_template="second")
    assert inspect(folder)["chat_template"] == "second"
    (folder / "chat_template.jinja").write_text("third\n")
    assert inspect(folder)["chat_template"] == "third\n"


def test_a_byte_order_mark_changes_nothing_and_another_encoding_is_named(tmp_path):
    def reply(model):
        result = json.loads(paceline("run", "-m", model, "-t", 1, "--json", "-s", 1, "-n", 4, "hi").stdout)
        return result["stats"]["prompt_tokens"], result["logprobs"]

    folder = write_model(tmp_path / "model", shards=2, chat_template=None)
    (folder / "chat_template.jinja").write_text(tiny_models.CHAT_TEMPLATE)
    write_json(folder / "generation_config.json", {"temperature": 3.0})
    wanted = reply(folder)
    for path in [*folder.glob("*.json"), folder / "chat_template.jinja"]:
        path.write_text(path.read_text("utf-8"), "utf-8-sig", newline="\r\n")
    marked = {"tokenizer.chat_template": "\ufeff" + tiny_models.CHAT_TEMPLATE}
    file = rewrite_gguf(convert(folder, tmp_path / "model.gguf"), tmp_path / "marked.gguf", marked)
    assert reply(folder) == reply(file) == wanted
    for name in ("chat_template.jinja", "generation_config.json", "tokenizer_config.json", "config.json"):
        (folder / name).write_text((folder / name).read_text("utf-8-sig"), "utf-16")
        assert_refused(folder, name, "UTF-16")


def test_another_writers_gguf_also_ends_on_well_known_tokens(tmp_path, file):
    keys = {"paceline.end_token_ids": None, "tokenizer.ggml.eom_token_id": 9}
    assert inspect(rewrite_gguf(file, tmp_path / "other.gguf", keys))["end_tokens"] == [IM_END, 9, END_OF_TEXT]


# ---- Bad folders ----


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"model_type": "mamba"}, "mamba"),
        ({"rope_scaling": {"rope_type": "longrope"}}, "longrope"),
        ({"rope_parameters": {"rope_type": "dynamic", "factor": 2}}, "dynamic"),
        ({"rope_scaling": {"type": "linear"}}, "factor"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ({"quantization_config": {"quant_method": "awq"}}, "(awq) are not supported; use the original"),
        ({"rope_interleaved": True}, "rope_interleaved"),
        ({"no_rope_layers": [1, 0]}, "no_rope_layers"),
        ({"rope_local_base_freq": 100.0}, "rope_local_base_freq"),
        ({"embedding_multiplier": 12.0}, "embedding_multiplier"),
        ({"attention_multiplier": 1.0}, "attention_multiplier"),
        ({"scale_depth": 1.4}, "scale_depth"),
        ({"rope_scaling": {"factor": 4}}, "a factor but no rope_type"),
        ({"norm_type": "layernorm"}, "norm_type"),
        ({"use_post_norm": True}, "use_post_norm"),
        ({"swiglu_limit": 7.0}, "swiglu_limit"),
        ({"dual_chunk_attention_config": {"local_size": 8}}, "dual_chunk_attention_config: chunk_size"),
        ({"architectures": ["LlamaForCausalLMEagle3"]}, "EAGLE-3 head, not a model"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "LlamaForSequenceClassification"),
        ({"clip_qkv": 8}, "clip_qkv"),
        ({"use_qk_norm": True}, "use_qk_norm"),
        ({"position_embedding_type": "alibi"}, "position_embedding_type"),
        ({"rms_norm_eps": None, "norm_eps": 1e-5}, "setting norm_eps"),
        ({"rope_parameters": {"rope_theta": 1e4, "llama_4_scaling_beta": 0.1}}, "llama_4_scaling_beta"),
        ({"rope_scaling": {"type": "yarn", "factor": 2, "extrapolation_factor": 0.5}}, "extrapolation_factor"),
        ({"hidden_act": "relu"}, "relu"),
        ({"hidden_size": None}, "hidden_size is missing"),
        ({"hidden_size": "64"}, "hidden_size must be"),
        ({"num_hidden_layers": 10**12}, "num_hidden_layers must be"),
        ({"num_key_value_heads": 3}, "key-value heads"),
        ({"intermediate_size": 128}, "has the shape [96, 64], but the config calls for [128, 64]"),
        ({"num_hidden_layers": 3}, "model.layers.2.input_layernorm.weight is missing"),
        ({"num_hidden_layers": 1}, "model.layers.1.input_layernorm.weight has no place"),
        ({"eos_token_id": "</s>"}, "config.json: eos_token_id"),
        ({"attention_bias": True}, "q_proj.bias is missing"),
    ],
)
def test_a_bad_config_is_refused_by_name(folder, changes, words):
    edit_json(folder / "config.json", **changes)
    assert_refused(folder, words)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"lm_head.weight": None}, "lm_head.weight is missing, and tie_word_embeddings"),
        ({"model.layers.0.self_attn.q_proj.bias": np.ones(64, np.float32)}, "q_proj.bias has no place"),
        ({"model.norm.weight": np.ones(64, np.int8)}, "I8"),
    ],
)
def test_bad_tensors_are_refused_by_name(folder, changes, words):
    change_weights(folder, **changes)
    assert_refused(folder, words)


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json", "config.json"])
def test_a_pointer_or_a_cut_file_in_a_folder(folder, name):
    whole = (folder / name).read_bytes()
    for length in (0, 5, 100, len(whole) // 2, len(whole) - 1):
        (folder / name).write_bytes(whole[:length])
        assert_refused(folder, name)
    (folder / name).write_text(LFS_POINTER)
    assert_refused(folder, name, "git lfs pull")
    (folder / name).unlink()
    assert_refused(folder, name)


@pytest.mark.parametrize("name", ["tokenizer_config.json", "special_tokens_map.json"])
def test_a_pointer_beside_the_tokenizer_is_named(tmp_path, name):
    (write_model(tmp_path) / name).write_text(LFS_POINTER)
    assert_refused(tmp_path, name, "git lfs pull")


def test_pickled_weights_say_what_to_do(folder):
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    assert_refused(folder, "pytorch_model.bin", "save_pretrained")


def test_an_index_cannot_point_outside_its_folder(tmp_path, folder):
    (folder / "model.safetensors").rename(tmp_path / "outside.safetensors")
    write_json(folder / "model.safetensors.index.json", {"weight_map": {"lm_head.weight": "../outside.safetensors"}})
    assert_refused(folder, "model.safetensors.index.json")


# ---- Bad GGUF files ----


@pytest.mark.parametrize(
    ("keys", "tensors", "words"),
    [
        ({"general.architecture": "rwkv7"}, {}, "rwkv7"),
        ({"llama.expert_count": 8}, {}, "mixture of experts"),
        ({"llama.rope.scaling.type": "longrope"}, {}, "longrope"),
        ({"llama.rope.dimension_count": 8}, {}, "llama.rope.dimension_count"),
        ({"llama.logit_scale": 0.25}, {}, "llama.logit_scale"),
        ({"llama.attn_logit_softcapping": 50.0}, {}, "llama.attn_logit_softcapping"),
        ({"llama.attention.rope_pattern": [True, False]}, {}, "llama.attention.rope_pattern"),
        ({"llama.rope.freq_base_swa": 500.0}, {}, "rope.freq_base_swa"),
        ({"llama.a_key_of_next_year": 0}, {}, "llama.a_key_of_next_year"),
        ({"prism.hadamard.version": 1}, {}, "prism.hadamard.version"),
        ({"llama.attention.head_count_kv": [2, 1]}, {}, "head_count_kv must be the same in every layer"),
        ({"llama.attention.head_count_kv": [2]}, {}, "head_count_kv must have a whole number for each layer"),
        ({"llama.block_count": None}, {}, "llama.block_count is missing"),
        ({"llama.block_count": "two"}, {}, "llama.block_count is not an integer"),
        ({"llama.rope.freq_base": -1.0}, {}, "rope base"),
        ({}, {"blk.1.ffn_up.weight": None}, "blk.1.ffn_up.weight is missing"),
        ({}, {"blk.0.attn_sinks.weight": np.ones(4, np.float32)}, "blk.0.attn_sinks.weight has no place"),
        ({}, {"blk.0.attn_q.weight": np.zeros((64, 64), np.float64)}, "the type f64"),
    ],
)
def test_a_bad_gguf_is_refused_by_name(tmp_path, file, keys, tensors, words):
    assert_refused(rewrite_gguf(file, tmp_path / "bad.gguf", keys, tensors), "bad.gguf", words)


def test_settings_that_do_nothing_are_taken(tmp_path, folder, file):
    wanted = logits(file, tmp_path).tobytes()
    keys = {"llama.logit_scale": 1.0, "llama.attention.rope_pattern": [True, True], "llama.pooling_type": 3}
    keys |= {"llama.attention.head_count_kv": [2, 2], "llama.rope.scaling.finetuned": True, "someones.note": "x"}
    assert logits(rewrite_gguf(file, tmp_path / "idle.gguf", keys), tmp_path).tobytes() == wanted
    idle = {"rope_interleaved": False, "logit_scale": 1.0, "layer_norm_eps": 1e-5, "loss_scale": 128, "properties": [1]}
    edit_json(folder / "config.json", **idle, unsloth_fixed=True, position_embedding_type="rope")
    assert logits(folder, tmp_path).tobytes() == wanted


def test_yarn_s_attn_factor_multiplies_its_own_gain(tmp_path, folder):
    """DeepSeek-R1-0528-Qwen3-8B gives it to cancel that gain."""

    def with_yarn(**more):
        edit_json(folder / "config.json", rope_scaling={"rope_type": "yarn", "factor": 4.0} | more)
        return logits(folder, tmp_path, "--quant", "f32")

    cancelled = with_yarn(attn_factor=1 / (1 + 0.1 * np.log(4)))
    assert (
        relative_error(cancelled, with_yarn(attention_factor=1.0)) < TOLERANCE < relative_error(cancelled, with_yarn())
    )


def test_a_cut_gguf_and_other_files(file):
    whole = file.read_bytes()
    cases = [(whole[:length], "cut short") for length in (6, 20, 1000, len(whole) // 2, len(whole) - 40)]
    cases += [(b"", "empty"), (b"<!DOCTYPE html>", "not a GGUF file"), (LFS_POINTER.encode(), "git lfs pull")]
    cases += [(b"GGUF\1\0\0\0" + whole[8:], "version 1"), (b"GGUF\0\0\0\3" + whole[8:], "big-endian")]
    for content, words in cases:
        file.write_bytes(content)
        assert_refused(file, file.name, words)


def test_a_vocabulary_alone_is_not_a_model(tmp_path, file):
    tensors = dict.fromkeys(tensor.name for tensor in gguf.GGUFReader(file).tensors)
    assert_refused(rewrite_gguf(file, tmp_path / "vocabulary.gguf", tensors=tensors), "no weights")


# ---- A conversion that fails ----


@pytest.fixture
def output(tmp_path):
    """A file that must still be alone in its folder, and unchanged, after the test."""
    path = tmp_path / "out" / "model.gguf"
    path.parent.mkdir()
    path.write_text("earlier")
    yield path
    assert list(path.parent.iterdir()) == [path]
    assert path.read_text() == "earlier"


@pytest.mark.parametrize(
    ("value", "quant", "words"),
    [(np.nan, "q8_0", "not finite"), (-np.inf, "q4_0", "not finite"), (1e6, "f16", "too large for f16")],
)
def test_weights_that_cannot_be_encoded(folder, output, value, quant, words):
    tensor = np.zeros((96, 64), np.float32)
    tensor[-1, -1] = value
    change_weights(folder, **{"model.layers.1.mlp.up_proj.weight": tensor})
    result = paceline("convert", "-m", folder, "-o", output, "--quant", quant, expect=1)
    assert_one_line(result.stderr, "model.layers.1.mlp.up_proj.weight", words)


def test_no_room_to_write(folder, output):
    result = subprocess.run(
        [PACELINE, "convert", "-m", folder, "-o", output],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50000, 50000)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    assert_one_line(result.stderr, "cannot write", output, "(ulimit -f) is 50000 bytes")


def is_writing_in(process, folder):
    try:
        return any(str(folder) in os.readlink(entry.path) for entry in os.scandir(f"/proc/{process.pid}/fd"))
    except FileNotFoundError:
        return False


def test_ctrl_c_leaves_nothing(gpt2_model, output):
    command = [PACELINE, "convert", "-m", gpt2_model, "-o", output]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        while process.poll() is None and not is_writing_in(process, output.parent):
            time.sleep(0.002)
        process.send_signal(signal.SIGINT)
        assert_one_line(process.stderr.read(), "interrupted")
    assert process.returncode == 1


def test_outputs_that_are_refused(tmp_path, file):
    for path, words in [
        (file, "the model itself"),
        (tmp_path, "not a regular file"),
        (tmp_path / "no" / "x", "No such"),
    ]:
        assert_one_line(paceline("convert", "-m", file, "-o", path, expect=1).stderr, words)
    assert "-o" in paceline("convert", "-m", file, expect=2).stderr


def test_no_file_of_the_source_is_written_over(tmp_path):
    folder = write_model(tmp_path / "model", shards=2)
    (folder / "additional_chat_templates").mkdir()
    (folder / "additional_chat_templates" / "tool_use.jinja").write_text("x")
    (folder / "tokenizer.json").rename(tmp_path / "blob")  # as in the Hugging Face cache
    (folder / "tokenizer.json").symlink_to(tmp_path / "blob")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for index, path in enumerate(before):
        hard, soft = tmp_path / f"hard{index}.gguf", tmp_path / f"soft{index}.gguf"
        hard.hardlink_to(path.resolve())
        soft.symlink_to(path)
        for name in (path, hard, soft):
            assert_one_line(paceline("convert", "-m", folder, "-o", name, expect=1).stderr, "the model itself")
    assert {path: path.read_bytes() for path in before} == before
    for _ in range(2):
        convert(folder, folder / "beside.gguf")


def test_no_part_of_a_split_gguf_is_written_over(llama_cpp, file):
    first, second, *_ = split(llama_cpp, file)
    assert_one_line(paceline("convert", "-m", first, "-o", second, expect=1).stderr, "the model itself")


def test_rope_scaling_that_a_gguf_cannot_hold(tmp_path, output):
    folder = write_model(tmp_path / "model", "qwen2", rope_scaling={"rope_type": "llama3", "factor": 8})
    assert_one_line(paceline("convert", "-m", folder, "-o", output, expect=1).stderr, "rope scaling")


def test_a_tokenizer_with_more_tokens_than_the_model(tmp_path, output):
    folder = write_model(tmp_path / "model", vocab_size=260)
    assert "the model only 260" in paceline("inspect", "-m", folder).stderr
    assert "more tokens than the model" in paceline("convert", "-m", folder, "-o", output, expect=1).stderr


def test_added_tokens_past_the_model_survive_a_conversion(tmp_path):
    """As in the smaller Gemma 3 models, whose tokenizer has a token for images."""
    folder = write_model(tmp_path / "model", vocab_size=THINK)
    file = convert(folder, tmp_path / "model.gguf")
    assert len(gguf.GGUFReader(file).fields["tokenizer.ggml.tokens"].data) == THINK
    from_folder, from_file = (paceline("tokenize", "-m", model, stdin="a<think>").stdout for model in (folder, file))
    assert from_file == from_folder and str(THINK) in from_file
