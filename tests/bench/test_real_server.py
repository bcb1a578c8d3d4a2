"""The benchmark and recipes against `paceline serve` on a tiny model."""

import json

import pytest
from harness import paceline
from tiny_models import VOCAB_SIZE, write_model


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("tiny"), "qwen3")


def write_recipes(path, *recipes):
    path.write_text(json.dumps({"version": 1, "recipes": [{"why": "w", "measured": "m"} | r for r in recipes]}))
    return path


def run_bench(bench, model, *flags):
    outputs = "--json", bench.folder / "out.json", "--log-dir", bench.folder
    keys = {"PACELINE_API_KEY": "for the user's own server", "LLAMA_API_KEY": "likewise"}
    return paceline("bench", "-m", model, "--prompt-reps", 1, "--decode-reps", 1, *outputs, *flags, env=keys)


def test_two_identical_configurations_are_no_different(bench, model):
    workloads = "--workloads", "prompt,code,turns,pp64,tg8@64", "--concurrency", 3, "--decode-tokens", 16
    run_bench(bench, model, "--config", "a=-t 1", "--config", "b=-t 1", "--rounds", 2, *workloads)
    cells = bench.cells("b")
    assert "needs a context" in cells.pop("prompt")["skipped"]
    assert {"code", "turns, warm", "pp64", "tg8@64", "tg16x3", "start to first token", "peak memory"} <= set(cells)
    assert all(len(cell["samples"]) == 2 and cell["verdict"] == "no different" for cell in cells.values())
    report = bench.report()
    assert report["configs"][1]["text"] == "same"
    requests = report["runs"][0]["requests"]
    cached = [request["stats"]["cached_tokens"] > 0 for request in requests if request["workload"] == "turns"]
    assert cached == [False, True, True, True, True]


def test_each_rate_is_compared_with_the_ceilings(bench, tmp_path):
    """The work is counted here from the config: two blocks of windowed attention and experts, in 4-byte floats."""
    width, heads, kv_heads, head_dim, window, experts, used, expert_width = 64, 4, 2, 32, 20, 8, 3, 32
    model = write_model(tmp_path / "model", "qwen3_moe", sliding_window=window, use_sliding_window=True)
    configs = "--config", "a=-t 1 --quant f32 --kv-type f16 --draft off", "--peer", f"other={bench.fake}"
    printed = run_bench(bench, model, *configs, "--rounds", 1, "--workloads", "pp32,tg9x2", "--ceilings").stdout

    attention, router = 2 * width * (heads + kv_heads) * head_dim, experts * width
    expert, head = 3 * width * expert_width, VOCAB_SIZE * width

    def weight_bytes(*rows_of_each_block):
        chosen = [experts * (1 - (1 - used / experts) ** rows) for rows in rows_of_each_block]
        return 4 * (sum(attention + router + count * expert for count in chosen) + head)

    def seen(positions):
        return sum(min(position + 1, window) for position in positions) / len(positions)

    mixture, per_position = router + used * expert, 2 * 2 * head_dim
    wanted = {
        # Only the prompt's last token goes through the last experts and the head.
        "pp32": (weight_bytes(32, 1) / 32, 2 * attention + mixture + (mixture + head) / 32, seen(range(32))),
        "tg9x2": (
            weight_bytes(2, 2) / 2 + seen(range(16, 24)) * per_position * kv_heads * 2,
            2 * (attention + mixture) + head,
            seen(range(16, 24)),
        ),
    }
    ours, other = bench.report()["configs"]
    for name, (read, in_matrices, positions) in wanted.items():
        cell, multiply_adds = bench.cells("a")[name], in_matrices + positions * per_position * heads
        peak = ours["ceilings"]["multiply_adds_per_second"]
        assert cell["ceilings"] == pytest.approx(
            {
                "bytes_per_token": read,
                "multiply_adds_per_token": multiply_adds,
                "reading_share": cell["median"] * read / ours["ceilings"]["bytes_per_second"],
                "arithmetic_share": cell["median"] * multiply_adds / peak if peak else 0,
            }
        )
        assert "ceilings" not in bench.cells("other")[name]
    assert (ours["ceilings"]["threads"], "ceilings" in other) == (1, False)
    assert "Of ceiling" in printed and "a, ceilings: 1 thread can read" in printed
    assert "other, ceilings: they apply only to Paceline on the CPU" in printed


def test_serve_applies_the_recipes_that_match_and_explicit_flags_win(bench, model):
    path = write_recipes(
        bench.folder / "recipes.json",
        {
            "id": "ours",
            "match": {"architecture": ["qwen3"], "weight_type": ["q8_0"]},
            "args": ["-c", "300", "-np", "3"],
        },
        {"id": "plain", "match": {"isa": ["scalar"], "device": ["cpu"], "drafter": ["none"]}, "args": ["-np=5"]},
    )
    extra = {"both": "--cpu-isa scalar", "explicit": "--cpu-isa scalar --ctx-size=200", "off": "--no-recipes"}
    extra["other"] = "--cpu-isa scalar --quant f32"
    configs = [f"--config={name}=-t 1 --recipes {path} {flags}" for name, flags in extra.items()]
    run_bench(bench, model, "--rounds", 1, "--workloads", "none", *configs)
    settings = {run["config"]: (run["server"]["n_ctx"], run["server"]["total_slots"]) for run in bench.report()["runs"]}
    assert settings == {"both": (300, 5), "explicit": (200, 5), "off": (4096, 16), "other": (4096, 5)}
    assert "applied recipe ours: -c 300 -np 3, except -c" in (bench.folder / "explicit-round1.log").read_text()
    assert 'recipe ours does not match: weight_type is "f32"' in (bench.folder / "other-round1.log").read_text()
    assert "applied recipe" not in (bench.folder / "off-round1.log").read_text()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"measured": None}, '"measured" must give the measurement'),
        ({"flags": []}, 'unknown key "flags"'),
        ({"args": ["--alias", "x"]}, "recipe r: unknown flag --alias"),
    ],
)
def test_a_bad_recipe_stops_start_up(tmp_path, model, change, words):
    path = write_recipes(tmp_path / "recipes.json", {"id": "r", "match": {}, "args": ["-t", "1"]} | change)
    assert words in paceline("serve", "-m", model, "--port", 0, "--recipes", path, expect=1, timeout=60).stderr


def test_an_emitted_drafter_is_for_the_model_s_shape_on_any_processor(bench, model):
    bench.model, path = model, bench.folder / "recipes.json"
    bench("--emit-recipe", path, "--config=base=", "--config=fast=-md acme/draft")
    (recipe,) = json.loads(path.read_text())["recipes"]
    config = json.loads((model / "config.json").read_text())
    shape = "x".join(str(config[key]) for key in ("num_hidden_layers", "hidden_size", "vocab_size"))
    assert recipe["args"] == ["-md", "acme/draft"]
    assert recipe["match"] == {"architecture": ["qwen3"], "device": ["cpu"], "drafter": ["none"], "shape": [shape]}


def test_an_emitted_recipe_names_the_model_and_the_machine(bench, model):
    bench.model, path = model, bench.folder / "recipes.json"
    bench("--emit-recipe", path, base="", fast="--decode 200")
    match = json.loads(path.read_text())["recipes"][0]["match"]
    assert match.pop("isa")[0] in ("scalar", "avx2", "avxvnni", "avx512", "amx", "neon", "i8mm")
    assert match == {"architecture": ["qwen3"], "weight_type": ["q8_0"], "device": ["cpu"], "drafter": ["none"]}
