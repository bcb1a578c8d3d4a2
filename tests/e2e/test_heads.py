"""Trained draft heads: their logits against PyTorch, their files, and that they never change an answer."""

import json
import random

import numpy as np
import pytest
from harness import failure, paceline, probe
from head_references import DFlash, Mtp, Target
from mock_hub import MockHub
from model_tools import IDS, convert, relative_error, rewrite_gguf
from safetensors.numpy import load_file
from serving import Server, at_once
from tiny_heads import DFLASH2, write_dflash, write_dflash_gguf, write_gguf_with_mtp, write_model_with_mtp
from tiny_models import VOCAB_SIZE, edit_json, write_model, write_weights

WINDOW = {"use_sliding_window": True, "sliding_window": 20, "layer_types": ["sliding_attention", "full_attention"]}
SCALES = {"output_multiplier": 0.7, "final_logit_softcapping": 3.0, "input_embedding_scale": 2.5}
VARIANTS = {
    "dflash": {},
    "windowed and so causal, with biases": WINDOW | {"attention_bias": True},
    "causal": {"is_causal": True},
    "dflash2": WINDOW | {"is_causal": False, "own": DFLASH2},
    "dflash2 with scales and three taps": {"own": DFLASH2 | SCALES | {"conv_kernel_size": 3, "block_size": 16}},
}


@pytest.fixture(scope="module")
def dense(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("dense"), "qwen3", num_hidden_layers=4)


@pytest.fixture(scope="module")
def hybrid(tmp_path_factory):
    return write_model_with_mtp(tmp_path_factory.mktemp("hybrid"), "qwen3_5_text")


def drafts(model, head, scratch, depth, quant="f32", ids=IDS, tokens=VOCAB_SIZE):
    """Each draft's position and proposals, and the logits of them all."""
    lines = probe("head", model, head, scratch / "logits.f32", quant, depth, stdin=" ".join(map(str, ids))).stdout
    rounds = {at: proposals for at, *proposals in ([int(word) for word in line.split()] for line in lines.splitlines())}
    assert len(rounds) > 10
    return rounds, np.fromfile(scratch / "logits.f32", np.float32).reshape(-1, tokens)


def assert_same(got, wanted):
    assert got[0] == wanted[0] and np.array_equal(got[1], wanted[1])


def assert_matches_pytorch(model, head, scratch, depth, ids=IDS):
    rounds, logits = got = drafts(model, head, scratch, depth, ids=ids)
    reference = DFlash(head, Target(model, ids))
    wanted = {at: reference.draft(at, depth) for at in rounds}
    assert relative_error(logits, np.concatenate([rows for rows, _ in wanted.values()])) < 0.004
    assert sum(rounds[at] != wanted[at][1] for at in rounds) <= 1, "only a near tie may differ"
    return got


@pytest.mark.parametrize("variant", VARIANTS)
def test_dflash_matches_pytorch_from_a_folder_and_from_gguf(dense, tmp_path, variant):
    head = write_dflash(tmp_path / "head", **VARIANTS[variant])
    got = assert_matches_pytorch(dense, head, tmp_path, 9)
    assert_same(drafts(dense, write_dflash_gguf(head, tmp_path / "head.gguf"), tmp_path, 9), got)


def test_a_block_sees_ahead_across_the_segments_of_attention(dense, tmp_path):
    ids = np.random.default_rng(3).integers(0, VOCAB_SIZE, 270).tolist()
    assert_matches_pytorch(dense, write_dflash(tmp_path / "head", num_hidden_layers=1), tmp_path, 2, ids)


def test_a_quantized_dflash2_file_drafts_for_a_hybrid(hybrid, tmp_path):
    head = write_dflash(tmp_path / "head", **VARIANTS["dflash2"])
    assert_matches_pytorch(hybrid, head, tmp_path, 3)
    file = write_dflash_gguf(head, tmp_path / "head.gguf", quantize=True)
    assert_same(drafts(hybrid, file, tmp_path, 3, "q8_0"), drafts(hybrid, head, tmp_path, 3, "q8_0"))


@pytest.mark.parametrize("architecture", ["qwen3_5_text", "qwen3_5_moe_text"])
def test_mtp_matches_pytorch_from_a_folder_and_from_gguf(tmp_path, architecture):
    model = write_model_with_mtp(tmp_path / "model", architecture)
    rounds, logits = got = drafts(model, "mtp", tmp_path, 3)
    reference = Mtp(model, Target(model, IDS))
    assert relative_error(logits, np.concatenate([reference.draft(*each) for each in rounds.items()])) < 0.01
    assert sum(rounds.values(), []) == logits.argmax(1).tolist()
    assert_same(drafts(write_gguf_with_mtp(model, tmp_path), "mtp", tmp_path, 3), got)
    assert_same(drafts(convert(model, tmp_path / "ours.gguf", "--quant", "f32"), "mtp", tmp_path, 3), got)


def test_a_config_without_a_list_of_layers_gets_the_published_default(dense, tmp_path):
    head = write_dflash(tmp_path / "head", own={"target_layer_ids": [2]}, num_hidden_layers=1)
    listed = drafts(dense, head, tmp_path, 2)
    edit_json(head / "config.json", block_size=6, dflash_config={"mask_token_id": VOCAB_SIZE - 1})
    assert_same(drafts(dense, head, tmp_path, 2), listed)


def assert_plain_answers(model, heads, together=None):
    """Serves with each pair of a drafter's name and its flags, and then with a pair of names and flags `together`."""
    chance = random.Random(2)
    # Noise that the drafter shares, or a bias, makes even a random head right at times.
    settings = [{"temperature": 8, "top_k": 0, "min_p": 0, "top_p": 1}, {"temperature": 0, "logit_bias": [[7, 5.0]]}]
    requests = [
        {"prompt": [7] * 40 + [chance.randrange(9) for _ in range(10 * i)], "n_predict": 70, "ignore_eos": True}
        | {"n_probs": 2, "seed": i, **settings[i % 2]}
        for i in range(6)
    ]

    def serve(*flags):
        with Server(model, "--kv-tokens", 384, "-ub", 50, *flags) as server:
            results = at_once(lambda request: server.ask("/completion", **request), requests * 2)
            results += server.ask("/completion", **requests[0] | {"prompt": [each["prompt"] for each in requests]})
            metrics = server.metrics()
        assert metrics["preemptions_total"] > 0 and metrics["cached_tokens_total"] > 0
        return [result["completion_probabilities"] for result in results], [result["stats"] for result in results]

    wanted, _ = serve("--draft", "off")
    for name, flags in heads:
        got, stats = serve("--draft", "model", "--draft-depth", 3, *flags)
        assert got == wanted
        assert sum(each["spec"]["by_drafter"][name]["accepted"] for each in stats) > 20
    if together:
        got, stats = serve(*together[1])
        assert got == wanted and list(stats[0]["spec"]["by_drafter"]) == together[0]


@pytest.mark.parametrize("target", ["dense", "hybrid"])
def test_heads_give_plain_answers_batched_cached_and_preempted(target, request, tmp_path):
    model, own = request.getfixturevalue(target), {"mtp": []} if target == "hybrid" else {}
    first, second = write_dflash(tmp_path / "1"), write_dflash(tmp_path / "2", **VARIANTS["dflash2"])
    heads = [*(("dflash", ["-md", head, "--no-mtp"]) for head in (first, second)), *own.items()]
    assert_plain_answers(model, heads, (["lookup", "model", "dflash", *own], ["--dflash", second, "-md", model]))


@pytest.mark.parametrize("head", ["dflash", "mtp"])
def test_a_cache_hit_brings_the_head_its_context_from_memory_and_from_disk(hybrid, tmp_path, head):
    flags = ["--mtp"] if head == "mtp" else ["--dflash", write_dflash(tmp_path / "head"), "--no-mtp"]
    flags += ["--draft", "model", "--draft-depth", 3, "--cache-dir", tmp_path / "cache"]
    request = {"prompt": IDS, "n_predict": 200, "ignore_eos": True, "seed": 1}
    request |= {"temperature": 3, "top_k": 0, "min_p": 0, "top_p": 1}
    with Server(hybrid, *flags) as server:
        cold, *hits = (server.ask("/completion", **request)["stats"] for _ in range(2))
    with Server(hybrid, *flags) as server:
        hits.append(server.ask("/completion", **request)["stats"])
    assert [hit["ttft"]["prefix_tier"] for hit in hits] == ["ram", "disk"]
    assert 20 < cold["spec"]["accepted"] < cold["spec"]["drafted"]
    assert all(hit["spec"]["acceptance_lengths"] == cold["spec"]["acceptance_lengths"] for hit in hits)


def test_checkpoints_on_disk_are_kept_apart_by_the_head_s_weights(dense, tmp_path):
    def files_after(head):
        with Server(
            dense, "--dflash", head, "--draft-depth", 2, "--cache-dir", tmp_path / f"for {head.name}"
        ) as server:
            server.ask("/completion", prompt=IDS, n_predict=1)
        return {path.name for path in (tmp_path / f"for {head.name}").rglob("*") if path.is_file()}

    first = files_after(write_dflash(tmp_path / "first"))
    assert (
        files_after(write_dflash(tmp_path / "copy")) == first != files_after(write_dflash(tmp_path / "other", seed=5))
    )


def refusal(model, *flags):
    return failure("run", "-m", model, "--raw", "-n", 1, *flags, "hi")


@pytest.mark.parametrize(
    ("changes", "message", "in_gguf"),
    [
        ({"hidden_size": 96}, "a model whose hidden size is 96, but this one's is 64", True),
        ({"num_target_layers": 28}, "a model whose number of layers is 28, but this one's is 4", False),
        ({"vocab_size": 500}, f"a model whose vocabulary size is 500, but this one's is {VOCAB_SIZE}", True),
        ({"own": {"target_layer_ids": [1, 4]}}, "it reads layer 4, but the model's are 0 to 3", True),
        ({"own": {"mask_token_id": 9000}}, f"its mask token is 9000, but the model has {VOCAB_SIZE} tokens", True),
        ({"own": {"mask_token_id": None}}, "mask_token_id is missing", False),
        ({"own": {"block_size": 1}}, "block_size must be at least 2", True),
        ({"own": {"block_size": 65}}, "block_size must be", True),
        ({"own": DFLASH2 | {"conv_group_size": 24}}, "a conv_group_size that divides the hidden size", True),
        (WINDOW | {"sliding_window": 4}, "a sliding window shorter than block_size", True),
    ],
)
def test_a_head_that_does_not_fit_is_refused_with_the_cause(dense, tmp_path, changes, message, in_gguf):
    head = write_dflash(tmp_path / "head", **changes)
    for path in [head, *([write_dflash_gguf(head, tmp_path / "head.gguf")] if in_gguf else [])]:
        line = refusal(dense, "--dflash", path)
        assert "the DFlash head: " in line and message in line


def test_what_is_not_the_head_asked_for_is_refused(dense, hybrid, tmp_path):
    head = write_dflash(tmp_path / "head")
    file = write_dflash_gguf(head, tmp_path / "head.gguf")
    other = rewrite_gguf(file, tmp_path / "other.gguf", {"general.architecture": "dflash-draft"})
    assert "is not a draft head" in refusal(dense, "--dflash", other)
    assert "architecture dflash-draft is not supported" in refusal(dense, "-md", other)
    assert "does not describe a draft head" in refusal(dense, "--dflash", dense)
    assert "the DFlash head: cannot open" in refusal(dense, "--dflash", tmp_path / "none")
    assert "give it with -md" in refusal(head) and "give it with -md" in refusal(file)
    weights = load_file(head / "model.safetensors")
    write_weights(head, weights | {"markov_w1.weight": weights["fc.weight"]})
    assert "markov_w1.weight has no place" in refusal(dense, "--dflash", head)
    write_weights(head, weights | {"fc.weight": weights["fc.weight"][:, :64].copy()})
    assert "fc.weight has the shape [64, 64], but the config calls for [64, 128]" in refusal(dense, "--dflash", head)

    assert "the MTP head: a qwen3 model has none" in refusal(dense, "--mtp")
    bare = write_model(tmp_path / "bare", "qwen3_5_text")
    assert "there is no tensor mtp.*" in refusal(bare, "--mtp")
    weights = load_file(hybrid / "model.safetensors")
    write_weights(bare, weights | {"mtp.layers.1.input_layernorm.weight": weights["mtp.norm.weight"]})
    assert "mtp.layers.1.input_layernorm.weight has no place" in refusal(bare, "--mtp")


def drafters(model, *flags):
    result = paceline("run", "-m", model, "--raw", "--json", "--ignore-eos", "-n", 4, *flags, "hi")
    return list(json.loads(result.stdout)["stats"]["spec"]["by_drafter"]), result.stderr


def test_a_model_s_own_head_is_used_if_it_can_be(hybrid, tmp_path):
    assert drafters(hybrid)[0] == ["lookup", "mtp"] and drafters(hybrid, "--draft", "model")[0] == ["mtp"]
    assert drafters(hybrid, "--no-mtp")[0] == drafters(hybrid, "--draft", "lookup")[0] == ["lookup"]
    assert "cannot both be set" in refusal(hybrid, "--mtp", "--no-mtp")
    broken, weights = write_model(tmp_path / "broken", "qwen3_5_text"), load_file(hybrid / "model.safetensors")
    fc = weights["mtp.fc.weight"]
    for wrong, problem in (fc[:, :64].copy(), "has the shape"), (fc * np.float32("nan"), "not finite"):
        write_weights(broken, weights | {"mtp.fc.weight": wrong})
        used, notices = drafters(broken)
        assert used == ["lookup"] and "own MTP head is not used: " in notices and problem in notices
        assert problem in refusal(broken, "--mtp")


@pytest.mark.parametrize("flag", ["--dflash", "-md"])
def test_a_head_is_downloaded_by_name_though_it_has_no_tokenizer(dense, tmp_path, flag):
    hub = MockHub()
    hub.repos["acme/head"] = {path.name: path.read_bytes() for path in write_dflash(tmp_path / "head").iterdir()}
    env = {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": tmp_path / "hub", "HF_HUB_OFFLINE": 0, "no_proxy": "127.0.0.1"}
    try:
        flags = [flag, "acme/head", "--draft", "model", "--draft-depth", 2, "--raw", "--json", "-n", 8]
        stats = json.loads(paceline("run", "-m", dense, *flags, "hi", env=env).stdout)["stats"]
    finally:
        hub.close()
    assert stats["spec"]["by_drafter"]["dflash"]["drafted"] > 0
