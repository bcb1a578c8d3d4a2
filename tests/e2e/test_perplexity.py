"""`paceline perplexity` against the same windows scored by transformers in float32, and `--kl` against PyTorch."""

import json
import math
from functools import cache
from pydoc_data.topics import topics

import pytest
from harness import failure, paceline
from model_tools import logits
from tiny_models import END_OF_TEXT, edit_json, write_model

# English prose that comes with Python: the language reference on objects and on exceptions.
TEXT = "\n\n".join(" ".join(part.split()) for part in (topics["objects"] + topics["exceptions"]).split("\n\n"))
WINDOW, WINDOWS = 256, 3


@cache
def reference(folder, text, window, windows, bos=()):
    import torch
    from tokenizers import Tokenizer
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    ids = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text, add_special_tokens=False).ids
    loss, scored = 0.0, 0
    for part in torch.tensor(ids).split(window - len(bos))[:windows]:
        batch = torch.tensor([[*bos, *part]])
        with torch.no_grad():
            loss += model(batch, labels=batch).loss.item() * (batch.numel() - 1)
        scored += batch.numel() - 1
    return math.exp(loss / scored), scored


def measure(folder, text, *args):
    return json.loads(paceline("perplexity", "-m", folder, "-f", "-", "--json", *args, stdin=text).stdout)


@pytest.mark.parametrize(("quant", "tolerance"), [("f16", 0.005), ("q8_0", 0.02)])
@pytest.mark.parametrize("model", ["gpt2_model", "chat_model"])
def test_real_text_on_real_weights(request, model, quant, tolerance):
    folder = request.getfixturevalue(model)
    wanted, scored = reference(folder, TEXT, WINDOW, WINDOWS)
    got = measure(folder, TEXT, "--quant", quant, "-c", WINDOW, "--chunks", WINDOWS)
    print(f"{model} {quant}: {got['perplexity']:.4f} against {wanted:.4f}, {got['perplexity'] / wanted - 1:+.3%}")
    assert got["tokens"] == scored == WINDOWS * (WINDOW - 1)
    assert got["perplexity"] == pytest.approx(wanted, rel=tolerance)


@pytest.mark.parametrize("bos", [(), (END_OF_TEXT,)])
def test_windows_with_and_without_bos_and_a_short_last_one(tmp_path, bos):
    folder, text = write_model(tmp_path), TEXT[:300]
    if bos:
        name = "<|endoftext|>"
        single = [{"SpecialToken": {"id": name, "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
        special = {name: {"id": name, "ids": list(bos), "tokens": [name]}}
        processor = {"type": "TemplateProcessing", "single": single, "pair": single, "special_tokens": special}
        edit_json(folder / "tokenizer.json", post_processor=processor)
        edit_json(folder / "tokenizer_config.json", bos_token=name)
    wanted, scored = reference(folder, text, 50, None, bos)
    got = measure(folder, text, "--quant", "f32", "--kv-type", "f16", "-c", 50)
    assert (got["tokens"], got["perplexity"]) == (scored, pytest.approx(wanted, rel=1e-3))


def test_the_method_is_said_and_a_text_too_short_is_refused(tmp_path):
    args = ("perplexity", "-m", write_model(tmp_path), "-f", "-")
    result = paceline(*args, stdin="xyz")
    assert (
        result.stdout.startswith("perplexity ") and "scored 2 tokens in 1 separate window of up to 512" in result.stderr
    )
    assert "too short" in failure(*args, stdin="x")


@pytest.mark.parametrize("architecture", ["llama", "gemma3_text", "qwen3_5_text"])  # paged, windowed, recurrent
def test_kl_equals_that_of_whole_windows_of_logits(tmp_path, architecture):
    import torch
    from tokenizers import Tokenizer

    folder, text, window = write_model(tmp_path / "model", architecture), TEXT[:700], 150
    ids = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text, add_special_tokens=False).ids
    parts = [ids[:window], ids[window : 2 * window]]

    def log_probabilities(kv_type):
        flags = ("--kv-type", kv_type, "--quant", "f16")
        rows = [torch.from_numpy(logits(folder, tmp_path, *flags, ids=part))[:-1] for part in parts]
        return torch.cat(rows).double().log_softmax(-1)

    wanted, tested = log_probabilities("f16"), log_probabilities("q8_0")
    kl = torch.nn.functional.kl_div(tested, wanted, log_target=True, reduction="none").sum(-1)
    got = measure(folder, text, "--kl", "--kv-type", "q8_0", "-c", window, "--chunks", 2)
    assert got["tokens"] == len(kl) == 2 * (window - 1) and kl.mean() > 1e-8
    figures = {
        "mean": kl.mean(),
        "standard_error": kl.std() / math.sqrt(len(kl)),
        "p99": kl.quantile(0.99),
        "max": kl.max(),
        "same_top_token": (wanted.argmax(-1) == tested.argmax(-1)).double().mean(),
    }
    assert got["kl"] == pytest.approx({name: value.item() for name, value in figures.items()}, rel=1e-6)
    for kv_type, result in [("q8_0", got), ("f16", got["reference"])]:
        alone = measure(folder, text, "--kv-type", kv_type, "--quant", "f16", "-c", window, "--chunks", 2)
        assert (result["kv_type"], result["perplexity"]) == (kv_type, alone["perplexity"])


def test_the_reference_does_not_diverge_from_itself(tmp_path):
    folder, flags = write_model(tmp_path), ("--kl", "--kv-type", "f16")
    got = measure(folder, TEXT[:400], *flags)
    assert got["kl"] == {"mean": 0, "standard_error": 0, "p99": 0, "max": 0, "same_top_token": 1}
    printed = paceline("perplexity", "-m", folder, "-f", "-", *flags, stdin=TEXT[:400]).stdout
    assert "KL divergence: mean 0.0000000 +/- 0.0000000" in printed and "same top token: 100.00%" in printed
