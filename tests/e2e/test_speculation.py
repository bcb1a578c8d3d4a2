"""Speculation through the command, the server and the example, on real kernels."""

import json
import random
import re

import pytest
from harness import BUILD, download, failure, paceline, run
from serving import Server, at_once
from tiny_models import edit_json, write_model

COUNTING = "one two three four one two three four one two"


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("target"))


def reply(model, *args):
    return json.loads(paceline("run", "-m", model, "-t", 1, "--raw", "--json", *args).stdout)


def answer(result):
    return result["tokens"], result["logprobs"]


def checked_spec(stats):
    spec, ttft = stats["spec"], stats["ttft"]
    assert stats["generated_tokens"] == spec["target_calls"] + spec["accepted"]
    assert spec["rounds"] == len(spec["acceptance_lengths"]) == spec["target_calls"] - 1
    assert spec["accepted"] == sum(spec["acceptance_lengths"]) == sum(spec["accepted_by_pos"]) == spec["forwards_saved"]
    assert spec["drafted"] == sum(spec["drafted_by_pos"]) == spec["accepted"] + spec["rejected"]
    assert spec["tokens_per_forward"] == pytest.approx((stats["generated_tokens"] - 1) / spec["rounds"])
    for name in ("drafted", "accepted"):
        assert spec[name] == ttft[f"spec_{name}"] == sum(drafter[name] for drafter in spec["by_drafter"].values())
    return spec


def test_every_drafter_gives_plain_answers_batched_cached_and_preempted(tiny, tmp_path):
    chance = random.Random(2)
    sampled = {"temperature": 0.8, "top_k": 3, "typical_p": 0.5, "repeat_penalty": 1.1, "frequency_penalty": 0.2}
    requests = [
        {"prompt": [7] * 40 + [chance.randrange(9) for _ in range(10 * i)], "n_predict": 90, "ignore_eos": True}
        | {"n_probs": 2, "seed": i}
        | (sampled if i % 2 else {"temperature": 0})
        for i in range(8)
    ]

    def serve(*flags):
        with Server(tiny, "--kv-tokens", 448, *flags) as server:
            results = at_once(lambda request: server.ask("/completion", **request), requests * 2)
            # These arrive together, and do not fit together.
            results += server.ask("/completion", **requests[1] | {"prompt": [each["prompt"] for each in requests]})
            metrics = server.metrics()
        assert metrics["preemptions_total"] > 0 and metrics["cached_tokens_total"] > 0
        return [result["completion_probabilities"] for result in results], results, metrics

    wanted, plain, _ = serve("--draft", "off")
    assert "spec" not in plain[0]["stats"] and plain[0]["timings"]["draft_n"] == 0
    other = write_model(tmp_path, "gpt2", seed=5, n_positions=128)
    for names, flags in (
        (["lookup"], ["--draft-depth", 32]),
        (["lookup", "model"], ["-md", other]),
        (["lookup", "model"], ["-md", other, "--draft-depth", 2]),
        (["model"], ["-md", tiny, "--draft", "model", "--draft-depth", 4]),
    ):
        got, results, metrics = serve(*flags)
        assert got == wanted
        specs = [checked_spec(result["stats"]) for result in results]
        assert all(list(spec["by_drafter"]) == names and "phase_ms" not in spec for spec in specs)
        accepted = sum(result["timings"]["draft_n_accepted"] for result in results)
        assert metrics["spec_accepted_total"] == accepted
        assert accepted > 0 or "--draft-depth" not in flags
    assert all(spec["rejected"] == 0 for spec in specs), "a model agrees with itself at any temperature"


def test_stats_show_acceptance_by_position_and_phases(tiny):
    args = ("-md", tiny, "--draft", "model", "--draft-depth", 2, "--phase-timing", "-n", 10, "--ignore-eos", "hi")
    shown = paceline("run", "-m", tiny, "--stats", *args).stderr
    assert re.findall(r"position (\d) +(\d) of +(\d)", shown) == [("1", "3", "3"), ("2", "3", "3")]
    stats = reply(tiny, *args)["stats"]
    assert stats["ttft"]["spec_passes"] == stats["ttft"]["spec_draft_calls"] == 3
    phases = stats["spec"]["phase_ms"]
    assert list(phases) == ["draft", "verify", "sample", "commit"]
    assert 0 < stats["ttft"]["spec_draft_ms"] <= phases["draft"] < sum(phases.values()) <= stats["decode_ms"]
    assert "spec" not in reply(tiny, "--draft-depth", 0, "-n", 2, "hi")["stats"]


def test_a_draft_model_that_is_missing_or_has_another_vocabulary_is_refused(tiny, tmp_path):
    path = write_model(tmp_path) / "tokenizer.json"
    bpe = json.loads(path.read_text())["model"]
    bpe["vocab"]["x"], bpe["vocab"]["y"] = bpe["vocab"]["y"], bpe["vocab"]["x"]
    edit_json(path, model=bpe)
    assert "draft model: its vocabulary differs" in failure("run", "-m", tiny, "-md", tmp_path, "hi")
    assert "draft model: cannot open" in failure("run", "-m", tiny, "-md", tmp_path / "no.gguf", "hi")
    assert "-md" in failure("run", "-m", tiny, "--draft", "model", "hi")


def test_a_large_draft_model_is_held_in_five_bits_unless_quant_is_given(chat_model):
    """The model drafts for itself, so only the narrower weights can make a proposal wrong."""
    args = ("-md", chat_model, "--draft", "model", "--draft-depth", 1, "--temp", 0, "-n", 40, "I think that")
    narrow, same = reply(chat_model, *args), reply(chat_model, *args, "--quant", "q8_0")
    assert answer(narrow) == answer(same)
    narrow, same = narrow["stats"]["spec"], same["stats"]["spec"]
    assert same["rejected"] < narrow["rejected"] < narrow["accepted"] / 2


def test_distilgpt2_drafts_for_gpt2(gpt2_model, chat_model):
    draft = download("distilbert/distilgpt2")
    for sampling in (("--temp", 0, "--repeat-penalty", 1.3), ("--temp", 1, "--seed", 3)):
        args = (*sampling, "-n", 64, "--ignore-eos", "The history of the railway in Britain begins with")
        drafted = reply(gpt2_model, "-md", draft, "--draft", "model", "--draft-depth", 1, *args)
        assert answer(drafted) == answer(reply(gpt2_model, "--draft", "off", *args))
        spec = checked_spec(drafted["stats"])
        assert spec["accepted"] / spec["drafted"] > 0.4
    assert "50257 tokens and the model's has 49152" in failure("run", "-m", chat_model, "-md", draft, "hi")


def test_the_example_drafts_with_its_own_drafter(gpt2_model):
    result = run(BUILD / "own_drafter_example", gpt2_model, COUNTING)
    assert result.stdout == reply(gpt2_model, "--draft", "off", "--temp", 0, "-n", 48, COUNTING)["text"]
    assert int(re.search(r"follower: (\d+) of", result.stderr)[1]) > 0
