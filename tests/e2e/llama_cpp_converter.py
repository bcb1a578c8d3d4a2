"""Runs llama.cpp's own converters, which scripts/test-env.sh unpacks.

They need their own copy of the gguf package, and take seconds to import, so they run in one process of their own.
"""

import functools
import importlib
import json
import multiprocessing
import runpy
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

SOURCE = Path(sys.prefix) / "llama-cpp"


def keep_qwen4_exps_layer_types(model_class):
    """The converter looks for config.json's full_attention, but reads it through transformers, which renames it."""
    set_gguf_parameters = model_class.set_gguf_parameters

    def with_published_names(self):
        types = self.hparams["layer_types"]
        self.hparams["layer_types"] = [name.replace("indexed_attention", "full_attention") for name in types]
        set_gguf_parameters(self)

    model_class.set_gguf_parameters = with_published_names


def start():
    """The converter knows only published tokenizers, by their hashes, so it is told that the tiny one is GPT-2's."""
    sys.path[:0] = [str(SOURCE), str(SOURCE / "gguf-py")]
    base = importlib.import_module("conversion.base")
    base.TextModel.get_vocab_base_pre = lambda self, tokenizer: "gpt-2"
    prepare_metadata = base.TextModel.prepare_metadata

    def with_tiny_vocabulary(self, vocab_only):
        # Laguna's own is GPT-2's, and also names the end of a turn. A head's own also names its mask token.
        if type(self).__name__ != "LagunaModel" and self.target_model_dir is None:
            self.set_vocab = self._set_vocab_gpt2
        prepare_metadata(self, vocab_only)

    base.TextModel.prepare_metadata = with_tiny_vocabulary
    load_hparams = base.ModelBase.load_hparams

    def without_default_experts(folder, *arguments, **options):
        """transformers 5 fills in experts for a Nemotron-H that has none, and the converter then loses its MLPs."""
        stated = json.loads((folder / "config.json").read_text())
        is_dense_nemotron = stated.get("model_type") == "nemotron_h" and "num_experts_per_tok" not in stated
        return stated if is_dense_nemotron else load_hparams(folder, *arguments, **options)

    base.ModelBase.load_hparams = staticmethod(without_default_experts)
    keep_qwen4_exps_layer_types(importlib.import_module("conversion.qwen4exp").Qwen4ExpTextModel)


def run_script(name, arguments):
    sys.argv = [name, *arguments]
    try:
        runpy.run_path(str(SOURCE / name), run_name="__main__")
    except SystemExit as stop:
        if stop.code:
            raise RuntimeError(f"{name} failed with {stop.code}") from None
    finally:  # these flags are kept in the model's class, where the next conversion would find them
        for classes in importlib.import_module("conversion.base").ModelBase._model_classes.values():
            for model_class in classes.values():
                for flag, member in ("--no-mtp", "no_mtp"), ("--mtp", "mtp_only"):
                    if flag in arguments and vars(model_class).get(member):
                        delattr(model_class, member)


@functools.cache
def process():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), start)


def convert_with_llama_cpp(folder, output, *flags, script="convert_hf_to_gguf.py"):
    arguments = [folder, "--outfile", output, "--outtype", "f32", *flags]
    process().submit(run_script, script, [str(argument) for argument in arguments]).result()
    return output
