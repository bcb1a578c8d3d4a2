"""The order of runs, the requests, the figures and the reports, against scripted timings."""

import json
import re
from datetime import UTC, datetime
from xml.etree import ElementTree

import pytest
from pytest import approx


def table(stdout):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in stdout.splitlines() if line.startswith("|")]


def test_rounds_interleave_fresh_servers_and_the_figures_follow_the_script(bench):
    svg = bench.folder / "chart.svg"
    result = bench("--svg", svg, base="--decode 100,101,102/103,104,105", fast="--decode 150,151,152/155,156,159")

    starts = bench.journal("start")
    assert [start["tag"] for start in starts] == ["base", "fast", "base", "fast"]
    assert len({start["pid"] for start in starts}) == 4
    assert {start["model"] for start in starts} == {str(bench.model)}
    served = [entry["pid"] for entry in bench.journal("/completion")]
    assert served == [start["pid"] for start in starts for _ in range(2 + 3)]

    base, fast = bench.cells("base")["code"], bench.cells("fast")["code"]
    assert (base["best"], base["median"], fast["best"], fast["median"]) == approx((105, 102.5, 159, 153.5))
    assert fast["change"] == approx(153.5 / 102.5 - 1)
    assert 0 < fast["interval"][0] < fast["change"] < fast["interval"][1]
    assert [(s["round"], round(s["value"])) for s in base["samples"]][2:4] == [(1, 102), (2, 103)]
    assert table(result.stdout)[2:4] == [
        ["code (tok/s)", "base", "105.0", "102.5", "", "", "baseline", ""],
        ["", "fast", "159.0", "153.5", "+49.8%", "+45.2% to +54.4%", "better", "same"],
    ]
    assert "round 2/2, fast: code 3/3" in result.stderr

    report = bench.report()
    assert (report["version"], report["complete"], report["baseline"]) == (1, True, "base")
    assert abs(datetime.fromisoformat(report["time"]) - datetime.now(UTC)).total_seconds() < 600
    assert report["hardware"]["cpu"] and report["versions"]["paceline"]
    assert report["configs"][1]["args"][:2] == ["--tag", "fast"]
    assert [run["pid"] for run in report["runs"]] == [start["pid"] for start in starts]
    assert report["runs"][0]["requests"][2]["timings"]["predicted_ms"] == approx(2550)
    log = (bench.folder / "logs/new/fast-round2.log").read_text()
    assert "--tag fast" in log and "fake server log" in log

    bars = [float(bar.get("width")) for bar in ElementTree.parse(svg).findall("{*}rect")[1:]]
    assert bars[1] / bars[0] == approx(153.5 / 102.5, rel=1e-3)


def test_the_usual_workloads_and_their_requests(bench):
    bench("--concurrency", "1,3", workloads=None, rounds=1, base="--prefill 640")
    cells = bench.cells("base")
    percentiles = [f", {kind} {p}" for kind in ("first token", "inter-token") for p in ("p50", "p95")]
    assert list(cells) == [
        *["prompt", "code", "prose", "short", "edit", "turns, cold", "turns, warm"],
        *[f"tg256x{streams}{figure}" for streams in (1, 3) for figure in ["", *percentiles]],
        *["start to first token", "peak memory"],
    ]
    assert [sample["value"] for sample in cells["prompt"]["samples"]] == approx([640] * 5)
    assert 7500 < len(bench.journal("/tokenize")[0]["body"]["content"]) < 8500
    assert all(
        e["body"]["chat_template_kwargs"] == {"enable_thinking": False} for e in bench.journal("/apply-template")
    )

    requests = bench.measured("base")
    assert all(body["temperature"] == 0 and body["stream"] for body in requests)
    assert [(body["n_predict"], body["cache_prompt"]) for body in requests] == (
        [(1, False)] * 5 + [(256, False)] * 12 + [(1, True)] * 5 + [(256, False)] * 12
    )
    turns = [body["prompt"] for body in requests if body["cache_prompt"]]
    assert all(later[: len(turn)] == turn != later for turn, later in zip(turns, turns[1:], strict=False))
    assert len({tuple(body["prompt"]) for body in requests[-3:]}) == 3


def test_exact_sizes_share_a_request_and_skip_what_does_not_fit(bench):
    sizes = "pp512,tg128,tg64@2048,pp2048"
    result = bench("--prompt-reps", 1, "--decode-reps", 1, workloads=sizes, rounds=1, base="", narrow="--ctx 2100")
    shapes = [(len(body["prompt"]), body["n_predict"], body["ignore_eos"]) for body in bench.measured("base")]
    assert shapes == [(512, 1, True), (16, 128, True), (2048, 64, True)]
    base, narrow = bench.cells("base"), bench.cells("narrow")
    assert [base[name]["median"] for name in sizes.split(",")] == approx([1000, 100, 100, 1000])
    assert narrow["pp2048"]["skipped"] == narrow["tg64@2048"]["skipped"] == "needs a context of 2112, has 2100"
    assert narrow["tg128"]["verdict"] == "needs 2 rounds"
    assert len(bench.measured("narrow")) == 2 and "skipped: needs a context" in result.stdout


def test_noise_a_loss_other_text_and_memory_are_each_named(bench):
    bench(base="--decode 100/130", drifting="--decode 125/120", slow="--decode 50/65 --text other --ballast-mib 64")
    drifting, slow = bench.cells("drifting"), bench.cells("slow")
    assert drifting["code"]["change"] > 0.06
    assert (drifting["code"]["verdict"], drifting["code"]["text"]) == ("within noise", "same")
    assert (slow["code"]["verdict"], slow["code"]["text"]) == ("worse", "differs")
    assert slow["peak memory"]["median"] - drifting["peak memory"]["median"] == approx(64, abs=8)
    assert [config.get("text") for config in bench.report()["configs"]] == [None, "same", "differs"]


def test_identical_configurations_are_no_different_even_when_luck_repeats(bench):
    luck = "--decode 100/120/100/120"  # they share a tag, so the second one gets 120 in both rounds
    result = bench("--config", f"a={luck}", "--config", f"b={luck}")
    assert bench.cells("b")["code"]["change"] == approx(0.2)
    assert {cell["verdict"] for cell in bench.cells("b").values()} == {"no different"}
    assert "this machine's noise" in result.stdout


def test_a_peer_runs_in_the_same_rounds_on_the_same_tokens(bench):
    bench("--peer", f"other={bench.fake} --tag other --decode 50 --no-template", "--baseline", "other", ours="")
    assert [start["tag"] for start in bench.journal("start")] == ["ours", "other"] * 2
    assert bench.measured("other") == bench.measured("ours")
    assert all(body["logit_bias"] == [] for body in bench.measured("other"))
    assert bench.cells("ours")["code"]["change"] == approx(1)


def test_warm_sends_each_prompt_once_with_the_cache_on(bench):
    bench("--warm", workloads="code,prose,edit", rounds=1, base="")
    requests = bench.measured("base")
    assert [body["cache_prompt"] for body in requests] == [True] * 3
    assert len({tuple(body["prompt"]) for body in requests}) == 3


def test_copying_and_unpredictable_workloads(bench):
    bench("--prompt-reps", 1, "--decode-reps", 1, workloads="copy,tg8,hot8,hot8x3", rounds=1, base="")
    request, passage = (entry["body"]["content"] for entry in bench.journal("/tokenize")[:2])
    assert request.startswith("<user> Repeat") and passage[:1000] in request
    _, plain, alone, *streams = bench.measured("base")
    assert plain["temperature"] == 0 and plain["prompt"] != alone["prompt"]
    for body in alone, *streams:
        assert [body[key] for key in ("temperature", "top_k", "top_p", "min_p", "ignore_eos")] == [1, 0, 1, 0, True]
    assert sorted(body["seed"] for body in streams) == [1, 2, 3]
    assert len({tuple(body["prompt"]) for body in streams}) == 3


def test_a_temperature_applies_to_chat_prompts_alone(bench):
    bench("--temp", 0.7, "--decode-reps", 1, workloads="code,tg8", rounds=1, base="")
    chat, exact = bench.measured("base")
    assert (chat["temperature"], chat["seed"], chat["top_k"], exact["temperature"]) == (0.7, 1, 0, 0)
    assert bench.report()["settings"]["temperature"] == 0.7


def test_acceptance_is_shown_and_loops_are_taken_out(bench):
    prompts = bench.folder / "p.jsonl"
    entries = [("qa", "why"), ("qa", "and why not"), ("math", "add")]
    prompts.write_text("\n".join(json.dumps({"category": name, "turns": [text]}) for name, text in entries))
    configs = {"off": "--loop-after 4", "on": "--loop-after 4 --decode 150 --accept 0.25"}
    result = bench("--prompts", prompts, "--warm", workloads="none", **configs)
    qa, math = (bench.cells("on")[f"user:{name}"] for name in ("qa", "math"))
    assert [qa[key] for key in ("drafted", "accepted", "replies", "looped")] == [1024, 256, 2, 1]
    assert (qa["median"], qa["without_loops"]["median"], qa["without_loops"]["change"]) == approx((240, 150, 0.5))
    assert (math["looped"], math["without_loops"]["median"]) == (0, math["median"])
    assert [line[-1] for line in table(result.stdout)[:4:3]] == ["Accepted", "25% of 1024"]
    assert "on, user:qa: 1 of 2 replies looped. Without them: 150.0 tok/s, +50.0%" in result.stdout
    assert "user:math: " not in result.stdout


def test_a_gain_from_loops_alone_vanishes_without_them(bench):
    result = bench("--decode-reps", 1, workloads="tg64,tg64@20", off="--loop-after 0", on="--loop-after 20")
    assert "without_loops" not in bench.cells("on")["tg64@20"]
    assert re.search(r"over all rates: \+100.0% .* Without the replies that looped: \+0.0%", result.stdout)


def test_own_prompts_go_raw_to_a_model_without_a_template(bench):
    entries = [
        {"name": "a<b|c", "prompt": "größe"},
        {"messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Why?"}]},
        {"category": "a<b|c", "turns": ["first", "second"]},
    ]
    prompts, text, svg = (bench.folder / name for name in ("p.jsonl", "text.txt", "chart.svg"))
    prompts.write_text("\r\n\r\n".join(map(json.dumps, entries)), encoding="utf-8-sig")
    text.write_text("my own text", encoding="utf-8-sig")
    flags = "--prompts", prompts, "--prompt-file", text, "--svg", svg
    result = bench(*flags, workloads="prompt", rounds=1, base="--no-template")
    texts = [entry["body"]["content"] for entry in bench.journal("/tokenize")]
    assert texts == ["my own text", "größe\n", "first\n", "Be brief.\nWhy?\n"]
    assert list(bench.cells("base"))[:3] == ["prompt", "user:a<b|c", "user:#2"]
    assert r"| user:a<b\|c (tok/s)" in result.stdout
    assert "user:a<b|c" in "".join(ElementTree.parse(svg).getroot().itertext())


def test_a_recipe_is_added_for_a_gain_beyond_noise(bench):
    path = bench.folder / "recipes.json"
    earlier = {"id": "earlier", "match": {}, "args": ["-t", "1"], "why": "w", "measured": "m"}
    path.write_text(json.dumps({"version": 1, "recipes": [earlier]}))
    configs = "base=--ctx 999", "good=--ctx 999 --decode 120", "best=--decode 150 --ctx 999"
    bench("--emit-recipe", path, *(f"--config={config}" for config in configs))
    kept, added = json.loads(path.read_text())["recipes"]
    assert kept == earlier
    assert added["id"].startswith("best") and added["args"] == ["--decode", "150"]
    assert "code 100.0 to 150.0 tok/s, +50.0%" in added["measured"]


def test_no_recipe_without_a_clean_gain(bench):
    path = bench.folder / "recipes.json"
    rivals = {"noisy": "--decode 110/160", "mixed": "--decode 300 --prefill 800", "wrong": "--decode 200 --text x"}
    result = bench("--emit-recipe", path, workloads="tg8,pp8", base="", **rivals)
    assert re.findall(r"no recipe for (.*)", result.stderr) == [
        "noisy: it does not beat the baseline beyond noise",
        "mixed: one of its rates is worse beyond noise",
        "wrong: its text differs from the baseline's",
    ]
    assert not path.exists()


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        (["--config", "nameless"], 2, "is not NAME=ARGS"),
        (["--config", "base="], 2, "two configurations are named base"),
        (["--config", "x='open"], 2, "a quote is not closed"),
        (["--config", "x=--port 80"], 2, "leave out --host and --port"),
        (["--peer", "x="], 2, "has no command"),
        (["--baseline", "x"], 2, "is named x"),
        (["--workloads", "code,tg1"], 2, "'tg1' is not one of"),
        (["--concurrency", "4,x"], 2, "'x' is not a number"),
        (["--emit-recipe", "r.json"], 2, "needs two --config"),
        (["--svg", "no such folder/chart.svg"], 1, "cannot write no such folder"),
        (["--prompts", "no such file"], 1, "cannot read no such file"),
    ],
)
def test_a_mistake_is_named_before_any_server_starts(bench, flags, code, words):
    assert words in bench(*flags, expect=code, base="").stderr
    assert not bench.journal("start")


def test_only_the_first_token_is_timed_while_the_weights_load(bench):
    bench(rounds=1, base="--loading-polls 4")
    first, *later = [entry["loading"] for entry in bench.journal("/completion")]
    assert first and later and not any(later)
