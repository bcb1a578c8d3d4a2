"""Tiny models of each family, which transformers itself builds and saves.

Each module of this package has VARIANTS, a dict from a name to a Variant. test_families.py compares every one with the
references, and test_serve_families.py serves those that are marked `served`.
"""

import importlib
import pkgutil
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tiny_models
from safetensors.numpy import load_file

SMALL = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 4, "num_key_value_heads": 2}
SMALL |= {"num_hidden_layers": 2, "max_position_embeddings": 4096}
TOKENS = {"vocab_size": tiny_models.VOCAB_SIZE, "pad_token_id": tiny_models.END_OF_TEXT}
TOKENS |= {"bos_token_id": tiny_models.END_OF_TEXT, "eos_token_id": tiny_models.IM_END}


@dataclass(frozen=True)
class Variant:
    config: dict  # config.json, as a publisher would write it, but for TOKENS
    pinned: str  # the hash of its logits; see test_pinned_logits.py
    served: bool = False
    beyond_llama_cpp: str = ""  # names a setting that llama.cpp or its converter would lose
    converter_flags: tuple[str, ...] = ()  # for llama.cpp's converter, and for ours where llama.cpp reads its file
    edit_weights: Callable[[dict], None] | None = None  # changes the state dict, as arrays, before it is saved
    more_weights: Callable[[dict], dict] | None = None  # from the saved tensors, makes those that transformers lacks


def random_values(name, initial):
    """Sized so that attention is uneven, logits vary, and every bias and norm matters. The name is the seed."""
    noise = np.random.default_rng(zlib.crc32(name.encode())).standard_normal(initial.shape)
    if initial.ndim < 2:  # a norm starts at 0 or at 1, by family
        return (initial.flat[0] if np.all(initial == initial.flat[0]) else 0) + 0.2 * noise
    gain = 3 if name.endswith((".gate.weight", "router.weight")) else 2 if "embed" in name or "lm_head" in name else 1
    return gain * initial.shape[-1] ** -0.5 * noise


def with_tokens(config):
    if "text_config" in config:
        return config | {"text_config": TOKENS | config["text_config"]}
    return TOKENS | config


def write_variant(folder, variant):
    """Writes the model as a Hugging Face folder, and returns that."""
    import torch
    import transformers

    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    config = with_tokens(variant.config)
    tiny_models.write_json(folder / "config.json", config)
    model = getattr(transformers, config["architectures"][0])(transformers.AutoConfig.from_pretrained(folder))
    tensors = {name: tensor for name, tensor in model.state_dict().items() if tensor.is_floating_point()}
    weights = {name: random_values(name, tensor.numpy()) for name, tensor in tensors.items()}
    if variant.edit_weights:
        variant.edit_weights(weights)
    for name, tensor in tensors.items():
        tensor.copy_(torch.tensor(weights[name]))
    model.save_pretrained(folder)
    if variant.more_weights:
        saved = load_file(folder / "model.safetensors")
        tiny_models.write_weights(folder, saved | variant.more_weights(saved))
    tiny_models.write_json(folder / "config.json", config)  # transformers has filled in its defaults
    tiny_models.write_tokenizer(folder)
    return folder


def all_variants():
    modules = [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
    return {name: variant for module in modules for name, variant in module.VARIANTS.items()}
