"""A model that has learnt its replies by heart: what it says next depends only on the position.

It is right only if the server's prompt is as long as the one given here, which tests take from transformers.
"""

import json

import numpy as np
import tiny_models
from tokenizers import Tokenizer

WIDTH = 64


class Reciter:
    def __init__(self, folder, template, tags="added", names=("<tool_call>", "</tool_call>"), positions=4096):
        """`tags` says what the tags in `names` are to the tokenizer: "added" or "control" tokens, or "text"."""
        self.folder, self.script = folder, {}
        added = [] if tags == "text" else names
        self.settings = {"vocab_size": tiny_models.VOCAB_SIZE + len(added), "n_positions": positions, "n_layer": 1}
        tiny_models.write_model(folder, "gpt2", chat_template=template, **self.settings)
        path = folder / "tokenizer.json"
        tokens = json.loads(path.read_text())["added_tokens"]
        for tag in added:
            tokens.append(tokens[-1] | {"id": tokens[-1]["id"] + 1, "content": tag, "special": tags == "control"})
        tiny_models.edit_json(path, added_tokens=tokens)
        self.tokenizer = Tokenizer.from_file(str(path))

    def encode(self, text):
        return self.tokenizer.encode(text).ids

    def learn(self, prompt, reply):
        """Returns the ids of the prompt and of the reply, which ends with an end token."""
        prompt_ids, reply_ids = self.encode(prompt), [*self.encode(reply), tiny_models.IM_END]
        for position, token in enumerate(reply_ids, len(prompt_ids) - 1):
            assert self.script.setdefault(position, token) == token, "two replies overlap"
        return prompt_ids, reply_ids

    def write(self):
        weights = tiny_models.make_weights(tiny_models.make_config("gpt2", **self.settings))
        for name, tensor in weights.items():
            tensor[:] = name == "transformer.ln_f.weight"
        codes = np.random.default_rng(0).choice([-1.0, 1.0], (self.settings["vocab_size"], WIDTH))
        weights["transformer.wte.weight"][:] = codes
        weights["transformer.wpe.weight"][:] = (
            20 * codes[[self.script.get(p, tiny_models.IM_END) for p in range(self.settings["n_positions"])]]
        )
        tiny_models.write_weights(self.folder, weights)
        return self.folder
