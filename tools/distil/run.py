"""What the stages of a run share."""

import argparse
import json
import sys
import time
from pathlib import Path
from typing import Any

import torch
import transformers

from distil.head import Shape


class OutOfTime(Exception):
    pass


class Run:
    """The options, the target, and the folder that holds the work so far."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.deadline: float = time.monotonic() + 60 * options.minutes
        self.device = torch.device(options.device)
        self.dtype = getattr(torch, options.dtype)
        self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(options.model)
        self.target: Any = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=self.dtype)
        self.target.to(self.device).requires_grad_(False)
        ends = self.target.generation_config.eos_token_id
        self.end_tokens: list[int] = ends if isinstance(ends, list) else [] if ends is None else [ends]
        self.shape = self.choose_shape()
        self.work: Path = options.out / "work"
        self.work.mkdir(parents=True, exist_ok=True)
        self.expect_same("states", {"model": options.model, "taps": self.shape.taps})

    def choose_shape(self) -> Shape:
        options, config = self.options, self.target.config.get_text_config()
        layers, width, heads = config.num_hidden_layers, config.hidden_size, config.num_attention_heads
        taps = options.taps or sorted({layers // 3, 2 * layers // 3, layers - 2} - {layers - 1})
        # transformers reports the last layer's output only after the final norm.
        if not all(0 <= tap < layers - 1 for tap in taps):
            sys.exit(
                f"--taps must be from 0 to {layers - 2}: the model has {layers} layers, and the last is not usable"
            )
        vocab = self.target.get_output_embeddings().out_features
        return Shape(
            width=width,
            layers=options.layers,
            heads=heads,
            kv_heads=getattr(config, "num_key_value_heads", heads),
            head_dim=getattr(config, "head_dim", None) or width // heads,
            ffn_width=getattr(config, "intermediate_size", None) or 3 * width,
            block=options.block_size,
            taps=taps,
            mask_token=vocab - 1,  # the rarest token of a merged vocabulary, or padding
            target_layers=layers,
            vocab=vocab,
        )

    def expect_same(self, stage: str, settings: dict[str, Any]) -> None:
        """Refuses to carry on work that was begun with other settings."""
        path = self.work / f"{stage}.json"
        if not path.exists():
            path.write_text(json.dumps(settings))
        for name, value in json.loads(path.read_text()).items():
            if settings[name] != value:
                sys.exit(f"{self.work} was begun with {name} {value}, not {settings[name]}; name another folder")

    def is_out_of_time(self) -> bool:
        return time.monotonic() > self.deadline

    def check_time(self) -> None:
        if self.is_out_of_time():
            raise OutOfTime

    def save(self, name: str, value: Any) -> None:
        torch.save(value, self.work / "partial")
        (self.work / "partial").replace(self.work / name)


def report(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
