"""Each published kind of head: its logits against transformers, its files from llama.cpp's converter, and its use."""

import dataclasses
import json
import shutil

import numpy as np
import pytest
from families import all_variants, write_variant
from families.qwen4_exp import TEXT as QWEN4_TEXT
from llama_cpp_converter import convert_with_llama_cpp
from model_tools import (
    IDS,
    TOLERANCE,
    convert,
    llama_cpp_logits,
    logits,
    relative_error,
    rewrite_gguf,
    skip_unless_known,
)
from published_heads import (
    EAGLES,
    FEWER,
    KEPT_TOKENS,
    Assistant,
    DSpark,
    Eagle3,
    MuseAssistant,
    OwnMtp,
    add_deepseeks_mtp,
    add_nemotrons_mtp,
)
from safetensors.numpy import load_file
from serving import Server
from test_heads import assert_plain_answers, assert_same, drafters, drafts, refusal
from tiny_models import VOCAB_SIZE, edit_json, write_model, write_weights

VARIANTS = all_variants()
# Heads that draft in steps keep the target's hidden states as bfloat16.
STEPPING_TOLERANCE = 0.01


def with_head(name, add, **changes):
    """Every expert is used, since bfloat16 would break near ties among them. test_families.py checks that."""
    config = VARIANTS[name].config | {"num_nextn_predict_layers": 1, "n_group": 1, "topk_group": 1}
    config |= {"n_routed_experts": 4, "num_experts_per_tok": 4} | changes
    return dataclasses.replace(VARIANTS[name], config=config, more_weights=add)


WITH_MTP = {
    "deepseek_v3": with_head("deepseek_v3", add_deepseeks_mtp),
    "glm4_moe_lite": with_head("glm4_moe_lite", add_deepseeks_mtp),
    "nemotron_h": with_head("nemotron_h-latent", add_nemotrons_mtp),
    "qwen3_next": VARIANTS["qwen3_next"],
    "qwen4_exp": dataclasses.replace(
        VARIANTS["qwen4_exp"], config=QWEN4_TEXT | {"architectures": ["Qwen4ExpForCausalLM"], "indexer_budget": 128}
    ),
}


@pytest.fixture(scope="module")
def model_of(tmp_path_factory):
    made = {"dense": write_model(tmp_path_factory.mktemp("dense"), "qwen3", num_hidden_layers=6)}
    made["short"] = write_model(tmp_path_factory.mktemp("short"), "qwen3", num_hidden_layers=4)

    def find(name):
        if name not in made:
            made[name] = write_variant(tmp_path_factory.mktemp(name), (VARIANTS | WITH_MTP)[name])
        return made[name]

    return find


def assert_matches(reference, model, head, scratch, depth, tolerance=TOLERANCE):
    """Compares every third draft's logits, and checks that each proposal is the best token by them."""
    tokens = getattr(reference, "tokens", VOCAB_SIZE)
    rounds, rows = got = drafts(model, head, scratch, depth, tokens=tokens)
    for index, ((at, proposals), own) in enumerate(zip(rounds.items(), np.split(rows, len(rounds)), strict=True)):
        best = own.reshape(-1, depth, tokens).sum(0).argmax(1)
        assert proposals == (KEPT_TOKENS[best] if tokens == FEWER else best).tolist()
        assert index % 3 or relative_error(own, reference.draft(at, proposals).numpy()) < tolerance, at
    return got


def assert_alike(got, wanted):
    assert got[0] == wanted[0] and relative_error(got[1], wanted[1]) < TOLERANCE


def their_file(head, model, scratch):
    return convert_with_llama_cpp(head, scratch / "theirs.gguf", "--target-model-dir", model)


# ---- Logits ----


@pytest.mark.parametrize("name", WITH_MTP)
def test_mtp_from_a_folder_from_our_gguf_and_from_a_file_of_its_own(model_of, tmp_path, name):
    model = model_of(name)
    got = assert_matches(OwnMtp(model, tmp_path), model, "mtp", tmp_path, 3, STEPPING_TOLERANCE)
    ours = convert(model, tmp_path / "ours.gguf", "--quant", "f32")
    assert_same(drafts(ours, "mtp", tmp_path, 3), got)
    assert_same(drafts(convert(ours, tmp_path / "again.gguf"), "mtp", tmp_path, 3), got)
    bare = convert(ours, tmp_path / "bare.gguf", "--no-mtp")
    assert "leave it out" in refusal(bare, "--mtp")
    if name != "deepseek_v3":  # whose head llama.cpp's converter leaves out
        alone = convert_with_llama_cpp(model, tmp_path / "mtp.gguf", "--mtp")
        assert_alike(drafts(bare, alone, tmp_path, 3), got)
        assert drafters(ours, "-md", alone)[0] == ["lookup", "mtp"] and "MTP head, not a model" in refusal(alone)


@pytest.mark.parametrize("name", WITH_MTP)
def test_llama_cpp_reads_a_converted_model_that_has_its_head(model_of, llama_cpp, tmp_path, name):
    skip_unless_known(llama_cpp, convert(model_of("qwen4_exp"), tmp_path / "recent.gguf"))
    ours = convert(model_of(name), tmp_path / "ours.gguf", "--quant", "f32")
    ids, wanted = llama_cpp_logits(llama_cpp, ours, tmp_path)
    assert relative_error(logits(ours, tmp_path, ids=ids), wanted) < TOLERANCE


@pytest.mark.parametrize("variant", EAGLES)
def test_eagle3(model_of, tmp_path, variant):
    model = model_of("dense")
    head = Eagle3(model, tmp_path / "head", variant)
    got = assert_matches(head, model, head.folder, tmp_path, 3, STEPPING_TOLERANCE)
    if variant != "nested":  # llama.cpp's converter passes over eagle_config
        assert_alike(drafts(model, their_file(head.folder, model, tmp_path), tmp_path, 3, tokens=FEWER), got)


@pytest.mark.parametrize("name", ["gemma4-e2b", "gemma4-31b"])
def test_gemma_4s_assistant(model_of, tmp_path, name):
    model = model_of(name)
    head = Assistant(model, tmp_path / "head")
    got = assert_matches(head, model, head.folder, tmp_path, 3)
    assert_alike(drafts(model, convert_with_llama_cpp(head.folder, tmp_path / "theirs.gguf"), tmp_path, 3), got)


@pytest.mark.parametrize("variant", ["deepspec", "lfm2", "speculators"])
def test_dspark(model_of, tmp_path, variant):
    model = model_of("short")
    head = DSpark(model, tmp_path / "head", variant)
    depth = 6 - head.first_row
    got = assert_matches(head, model, head.folder, tmp_path, depth)
    assert_same(drafts(model, their_file(head.folder, model, tmp_path), tmp_path, 9, tokens=head.tokens), got)


def test_muse_glimmers_assistant(model_of, tmp_path):
    head = MuseAssistant(model_of("short"), tmp_path / "head")
    assert_matches(head, model_of("short"), head.folder, tmp_path, 5)


# ---- Serving ----


@pytest.fixture(scope="module")
def served(model_of, tmp_path_factory):
    """By each drafter's name, a model and the flags for its head."""
    scratch = tmp_path_factory.mktemp("heads")
    dense, short, gemma = (model_of(name) for name in ("dense", "short", "gemma4-e2b"))
    return {
        "eagle3": (dense, "-md", Eagle3(dense, scratch / "eagle3", "specforge").folder),
        "dspark": (short, "-md", DSpark(short, scratch / "dspark", "deepspec").folder),
        "assistant": (gemma, "-md", Assistant(gemma, scratch / "assistant").folder),
        "mtp": (model_of("qwen4_exp"),),
    }


@pytest.mark.parametrize("name", ["eagle3", "dspark", "assistant", "mtp"])
def test_answers_are_the_plain_ones_batched_cached_and_preempted(served, name):
    model, *flags = served[name]
    assert_plain_answers(model, [(name, flags)])


@pytest.mark.parametrize("name", ["eagle3", "dspark", "assistant", "mtp"])
def test_drafts_are_the_same_after_a_cache_hit_in_memory_and_on_disk(served, tmp_path, name):
    flags = [*served[name], "--draft", "model", "--draft-depth", 3, "--cache-dir", tmp_path / "cache"]
    request = {"prompt": IDS, "n_predict": 150, "ignore_eos": True, "seed": 1}
    request |= {"temperature": 3, "top_k": 0, "min_p": 0, "top_p": 1}
    with Server(*flags) as server:
        cold, *hits = (server.ask("/completion", **request) for _ in range(2))
    with Server(*flags) as server:
        hits.append(server.ask("/completion", **request))
    assert [hit["stats"]["ttft"]["prefix_tier"] for hit in hits] == ["ram", "disk"]
    spec = cold["stats"]["spec"]
    assert 10 < spec["accepted"] < spec["drafted"]
    for hit in hits:
        assert hit["content"] == cold["content"]
        assert hit["stats"]["spec"]["acceptance_lengths"] == spec["acceptance_lengths"]


def test_the_engine_shows_the_assistant_the_right_pages(served, tmp_path):
    """The probe has one page table, in order, for both pools. The engine has two, and lets the windows' pages go."""
    model, _, head = served["assistant"]
    favoured = [3, 4, 5]
    request = {"ignore_eos": True, "temperature": 0, "logit_bias": [[token, 100.0] for token in favoured]}
    with Server(model, "-md", head, "--draft", "model", "--draft-depth", 1, "--quant", "f32", "--kv-type", "f16") as s:
        s.ask("/completion", prompt=IDS[::-1] * 3, n_predict=1)
        texts = [IDS[:at] for at in drafts(model, head, tmp_path, 1)[0]]
        replies = s.ask("/completion", prompt=texts, n_predict=3, return_tokens=True, **request)
    wanted = []
    for text, reply in zip(texts, replies, strict=True):
        rounds, rows = drafts(model, head, tmp_path, 1, ids=text + reply["tokens"][:1] + IDS[:40])
        wanted.append(int(favoured[rows[list(rounds).index(len(text)), favoured].argmax()] == reply["tokens"][1]))
    assert [reply["stats"]["spec"]["accepted"] for reply in replies] == wanted and 0 < sum(wanted) < len(wanted)


def test_a_model_s_own_head_gives_way_before_its_experts_are_streamed(tmp_path):
    folder = write_variant(tmp_path / "model", with_head("glm4_moe_lite", add_deepseeks_mtp, moe_intermediate_size=512))
    file = convert(folder, tmp_path / "model.gguf", "--quant", "f32")
    needed = -(-convert(file, tmp_path / "bare.gguf", "--no-mtp").stat().st_size // 2**20)
    used, notices = drafters(file, "--memory-mb", needed)
    assert used == ["lookup"] and "not used: memory is short" in notices and "experts" not in notices
    used, notices = drafters(file, "--memory-mb", needed, "--mtp")
    assert used == ["lookup", "mtp"] and "read from the file as they are needed" in notices


# ---- Refusals ----


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("eagle3", {"target_hidden_size": 96}, "whose hidden size is 96, but this one's is 64"),
        ("eagle3", {"vocab_size": 900}, "whose vocabulary size is 900"),
        ("eagle3", {"eagle_aux_hidden_state_layer_ids": [1, 2, 7]}, "it reads layer 6"),
        ("eagle3", {"eagle_aux_hidden_state_layer_ids": [1, 2]}, "fc.weight has the shape [64, 192]"),
        ("eagle3", {"norm_output": True}, "norm_output: true is not supported"),
        ("eagle3", {"eagle_config": {"use_aux_hidden_state": False}}, "use_aux_hidden_state: false"),
        ("eagle3", {"layer_types": ["sliding_attention"]}, "sliding_attention is not supported"),
        ("eagle3", {"speculators_model_type": "peagle"}, "must be eagle3, not peagle"),
        ("eagle3", {"logit_scale": 2}, "the setting logit_scale is not supported"),
        ("dspark", {"markov_head_type": "rnn"}, "markov_head_type must be vanilla, not rnn"),
        ("dspark", {"model_type": "gemma4_text"}, "model_type must be qwen3, not gemma4_text"),
        ("dspark", {"draft_vocab_size": 100}, "tensor d2t is missing"),
        ("dspark", {"dflash_config": {"use_swa": True}}, "use_swa: true is not supported"),
        ("assistant", {"backbone_hidden_size": 96}, "whose hidden size is 96"),
        ("assistant", {"text_config": {"sliding_window": 20}}, "whose sliding window is 20, but this one's is 12"),
        ("assistant", {"text_config": {"num_key_value_heads": 2}}, "number of key-value heads is 2"),
        ("assistant", {"text_config": {"final_logit_softcapping": 30.0}}, "final_logit_softcapping is not supported"),
    ],
)
def test_a_setting_that_does_not_fit_is_refused_by_name(served, tmp_path, name, changes, message):
    model, _, head = served[name]
    head = shutil.copytree(head, tmp_path / "head")
    config = json.loads((head / "config.json").read_text())
    if "text_config" in changes:
        changes = {"text_config": config["text_config"] | changes["text_config"]}
    edit_json(head / "config.json", **changes)
    assert message in refusal(model, "-md", head)


def test_a_head_for_another_model_is_refused(served, model_of, tmp_path):
    dense, _, eagle = served["eagle3"]
    assert "made for a gemma4 model, but this one is qwen3" in refusal(dense, "-md", served["assistant"][2])
    head = shutil.copytree(eagle, tmp_path / "head")
    weights = load_file(head / "model.safetensors")
    write_weights(head, weights | {"d2t": np.full(FEWER, VOCAB_SIZE - 5)})
    assert "entry 5 of tensor d2t is not one of the model's" in refusal(dense, "-md", head)

    model = model_of("glm4_moe_lite")
    alone = convert_with_llama_cpp(model, tmp_path / "mtp.gguf", "--mtp")
    assert "made for a deepseek2 model, but this one is qwen3" in refusal(dense, "-md", alone)
    odd = rewrite_gguf(alone, tmp_path / "odd.gguf", {"deepseek2.residual_scale": 0.5})
    assert "residual_scale is not supported" in refusal(model, "-md", odd)
    slim = rewrite_gguf(alone, tmp_path / "slim.gguf", tensors=dict.fromkeys(["token_embd.weight", "output.weight"]))
    assert drafters(model, "-md", slim, "--no-mtp")[0] == ["lookup", "mtp"]
