"""tools/train_drafter.py, and that what it trains is right in the engine."""

import json
import shutil
import sys

import numpy as np
import pytest
import torch
import transformers
from harness import ROOT
from serving import Server
from tiny_models import edit_json, make_config, write_model
from torch.nn.utils import parametrize

sys.path.append(str(ROOT / "tools"))
import train_drafter  # noqa: E402

SYMBOLS = 12
FLOOR = 0.6


def make_texts(count, length, seed):
    """Each token is a fixed function of the one two places back, so the pending token says nothing of the next."""
    following = np.random.default_rng(0).permutation(SYMBOLS)
    texts = np.random.default_rng(seed).integers(0, SYMBOLS, (count, length))
    for position in range(2, length):
        texts[:, position] = following[texts[:, position - 2]]
    return texts


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """More are slower on tensors this small."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


class Times(torch.nn.Module):
    def __init__(self, factor):
        super().__init__()
        self.factor = factor

    def forward(self, weight):
        return self.factor * weight


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    torch.manual_seed(0)
    shape = {"num_hidden_layers": 3, "hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
    model = transformers.LlamaForCausalLM(
        transformers.LlamaConfig(**make_config("llama", **shape), initializer_range=0.1)
    )
    # Each layer outweighs those before it. Otherwise neighbours' outputs are alike, and a wrong tap does little harm.
    for index, layer in enumerate(model.model.layers):
        for linear in (layer.self_attn.o_proj, layer.mlp.down_proj):
            parametrize.register_parametrization(linear, "weight", Times(5.0 ** (index + 1)))
    optimizer = torch.optim.Adam(model.parameters(), 1e-2)
    for step in range(150):
        texts = torch.tensor(make_texts(12, 24, step))
        optimizer.zero_grad()
        model(texts, labels=texts.index_fill(1, torch.tensor(1), -100)).loss.backward()
        optimizer.step()
    for linear in [module for module in model.modules() if parametrize.is_parametrized(module)]:
        parametrize.remove_parametrizations(linear, "weight")
    folder = write_model(tmp_path_factory.mktemp("target"), **shape)
    model.save_pretrained(folder)
    return folder


def train(model, out, *flags):
    common = ["--device", "cpu", "--dtype", "float32", "--layers", 1, "--block-size", 4, "--batch", 4, "--anchors", 16]
    train_drafter.main([str(word) for word in (model, out, *common, "--reply-tokens", 18, *flags)])


def write_prompts(path, prompts):
    path.write_text("".join(json.dumps(prompt) + "\n" for prompt in prompts))
    return path


def acceptance(target, head):
    """By position, of the proposals made."""
    prompts = make_texts(16, 4, seed=1000).tolist()
    with Server(target, "--dflash", head, "--draft", "model", "--draft-depth", 3) as server:
        results = server.ask("/completion", prompt=prompts, n_predict=18, temperature=0)
    specs = [result["stats"]["spec"] for result in results]
    accepted, drafted = (
        np.sum([(spec[name] + [0] * 3)[:3] for spec in specs], 0) for name in ("accepted_by_pos", "drafted_by_pos")
    )
    return accepted / drafted


def test_a_trained_head_reaches_the_floor_and_misses_it_with_its_taps_shifted(target, tmp_path, capsys):
    prompts = write_prompts(tmp_path / "prompts", make_texts(128, 4, seed=999).tolist())
    train(target, tmp_path / "head", "--prompts", prompts, "--taps", 1, "--steps", 300, "--learning-rate", 0.02)
    assert min(json.loads(capsys.readouterr().out)["held_out_acceptance"]) > FLOOR
    assert min(acceptance(target, tmp_path / "head")) > FLOOR

    own = json.loads((tmp_path / "head" / "config.json").read_text())["dflash_config"]
    for layer in (0, 2):
        edit_json(tmp_path / "head" / "config.json", dflash_config=own | {"target_layer_ids": [layer]})
        assert max(acceptance(target, tmp_path / "head")) < FLOOR


def test_a_run_in_slices_ends_with_the_weights_of_one_run(tmp_path, monkeypatch, capsys):
    """The model writes its own prompts, and a server its replies."""
    model = write_model(tmp_path / "model", num_hidden_layers=3)
    with Server(model) as server:
        flags = ["--server", f"http://127.0.0.1:{server.port}", "--replies", 6, "--steps", 5]
        train(model, tmp_path / "whole", *flags)
        monkeypatch.setattr(train_drafter.Run, "is_out_of_time", lambda _: next(checks) > 0)
        slices = 0
        capsys.readouterr()
        while not capsys.readouterr().out:
            checks, slices = iter(range(100)), slices + 1
            train(model, tmp_path / "sliced", *flags)
    whole, sliced = ((tmp_path / name / "model.safetensors").read_bytes() for name in ("whole", "sliced"))
    assert slices > 2 and whole == sliced


def test_bad_input_is_refused_with_the_cause(target, tmp_path):
    prompts = write_prompts(tmp_path / "prompts", ["Hello", [{"role": "user", "content": "Hi"}], [1, 2, 3]])
    train(target, tmp_path / "head", "--prompts", prompts, "--steps", 1, "--temperature", 1)
    for flags, message in (
        (["--layers", 2], "begun with layers 1, not 2"),
        (["--taps", 0], r"begun with taps \[1\], not \[0\]"),
        (["--taps", 2], "--taps must be from 0 to 1"),
    ):
        with pytest.raises(SystemExit, match=message):
            train(target, tmp_path / "head", "--prompts", prompts, "--temperature", 1, *flags)
    shutil.rmtree(tmp_path / "head")
    for prompt in ({"text": "Hello"}, [1, 9000]):
        with pytest.raises(SystemExit, match="bad:2: expected"):
            train(target, tmp_path / "head", "--prompts", write_prompts(tmp_path / "bad", ["Hello", prompt]))
        shutil.rmtree(tmp_path / "head")
