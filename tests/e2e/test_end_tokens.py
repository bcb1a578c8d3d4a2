"""Which tokens end a reply, whatever a file says of them, and stop strings that spell a control token."""

import json

import gguf
import pytest
import tiny_models
from model_tools import convert, inspect, rewrite_gguf
from serving import CHAT, HELLO, MESSAGES, Server, write_scripted_model
from tiny_models import IM_END, IM_START, VOCAB_SIZE

# For each family: the tokens that end a reply, and those that do not.
FAMILIES = {
    "harmony": (["<|return|>", "<|call|>"], ["<|end|>", "<|start|>", "<|channel|>", "<|message|>"]),
    "phi": (["<|end|>"], ["<|user|>", "<|assistant|>"]),
    "gemma4": (["<turn|>", "<|tool_response>", "<eos>"], ["<|turn>", "<tool_call|>", "<channel|>"]),
    "glm": (["<|user|>", "<|observation|>"], ["<|assistant|>"]),
    "kimi": (["[EOS]", "[EOT]"], ["<|im_middle|>", "<|tool_calls_section_end|>"]),
    "minimax": (["[e~["], ["]~b]"]),
    "deepseek": (["<｜end▁of▁sentence｜>"], ["<｜tool▁calls▁end｜>", "<｜User｜>"]),
    "llama": (["<|eot_id|>", "<|eom_id|>"], ["<|python_tag|>"]),
    "qwen-coder": (["<|fim_pad|>", "<|repo_name|>", "<|file_sep|>"], ["<|fim_prefix|>", "<|fim_middle|>"]),
    "granite": (["<fim_pad>", "<reponame>"], ["<fim_suffix>"]),
}


def write_model_with(folder, spellings, **settings):
    """The spellings are control tokens from VOCAB_SIZE on. Only <|im_end|> is named as an end token."""
    tiny_models.write_model(folder, vocab_size=VOCAB_SIZE + len(spellings), **settings)
    tokens = json.loads((folder / "tokenizer.json").read_text())["added_tokens"]
    tokens += [tokens[0] | {"id": i, "content": text} for i, text in enumerate(spellings, VOCAB_SIZE)]
    tiny_models.edit_json(folder / "tokenizer.json", added_tokens=tokens)
    return folder


def as_another_writer(folder, scratch, normal=(), **ids):
    """A GGUF file with none of Paceline's own keys, in which the tokens `normal` have that type."""
    file = convert(folder, scratch / "converted.gguf")
    fields = gguf.GGUFReader(file).fields
    kinds = fields[gguf.Keys.Tokenizer.TOKEN_TYPE].contents()
    keys = {name: None for name in fields if "paceline" in name}
    keys[gguf.Keys.Tokenizer.TOKEN_TYPE] = [1 if token in normal else kind for token, kind in enumerate(kinds)]
    keys |= {f"tokenizer.ggml.{name}_token_id": token for name, token in ids.items()}
    return rewrite_gguf(file, scratch / "other.gguf", keys)


def ends_on(server, token):
    reply = server.ask("/completion", prompt="a", n_predict=2, logit_bias=[[token, 100]])
    return reply["stop_type"] == "eos"


@pytest.mark.parametrize("family", FAMILIES)
def test_the_tokens_that_end_a_reply(tmp_path, family):
    ends, others = FAMILIES[family]
    folder = write_model_with(tmp_path / "model", ends + others)
    for model in [folder, as_another_writer(folder, tmp_path), tmp_path / "converted.gguf"]:
        with Server(model) as server:
            assert [text for i, text in enumerate(ends + others, VOCAB_SIZE) if ends_on(server, i)] == ends
            assert ends_on(server, IM_END)


def test_tokens_that_a_model_suppresses_are_never_chosen(tmp_path):
    folder = write_model_with(tmp_path / "model", ["<image|>", "<audio|>", "<other>"])
    image, audio, other = range(VOCAB_SIZE, VOCAB_SIZE + 3)
    tiny_models.write_json(folder / "generation_config.json", {"suppress_tokens": [audio, image, 1 << 30]})
    biases = [[image, 100], [audio, 100], [other, 60], [IM_END, 80]]
    for model in [folder, as_another_writer(folder, tmp_path)]:
        with Server(model) as server:
            asked = {"prompt": "a", "n_predict": 3, "logit_bias": biases, "return_tokens": True}
            assert server.ask("/completion", ignore_eos=True, **asked)["tokens"] == [other] * 3
            assert server.ask("/completion", **asked)["stop_type"] == "eos"


def test_end_tokens_that_a_file_names(tmp_path):
    folder = write_model_with(tmp_path / "model", ["<|return|>", "<|call|>", "<|end|>", "<next-file>", "<PAD>"])
    returns, calls, end, next_file, pad = range(VOCAB_SIZE, VOCAB_SIZE + 5)
    file = as_another_writer(folder, tmp_path, normal=[pad], eot=end, fim_sep=next_file)
    assert set(inspect(file)["end_tokens"]) == {IM_END, tiny_models.END_OF_TEXT, returns, calls, next_file}


@pytest.mark.parametrize(("closing", "named"), [("<end_of_turn>", False), ("<|over|>", True)])
def test_an_end_of_turn_token_that_is_typed_as_normal(tmp_path, closing, named):
    template = "{% for m in messages %}<start_of_turn>{{ m.content }}" + closing + "{% endfor %}"
    folder = write_model_with(tmp_path / "model", ["<start_of_turn>", closing], chat_template=template)
    start, end = VOCAB_SIZE, VOCAB_SIZE + 1
    with Server(as_another_writer(folder, tmp_path, normal=[start, end], **({"eot": end} if named else {}))) as server:

        def prompt_length(content):
            return server.ask(CHAT, messages=[{"role": "user", "content": content}], max_tokens=1)["usage"][
                "prompt_tokens"
            ]

        assert prompt_length("X") == 3
        spelled = server.ask("/tokenize", content=closing, parse_special=False)["tokens"]
        assert len(spelled) > 5 and prompt_length(closing) == len(spelled) + 2
        [choice] = server.ask(CHAT, messages=HELLO, logit_bias={end: 100}, max_tokens=5)["choices"]
        assert (choice["message"]["content"], choice["finish_reason"]) == ("", "stop")


def test_a_stop_string_that_is_a_control_token(tmp_path):
    script = [ord("\n"), *b"Ok", IM_START, *b"us", IM_END]
    with Server(write_scripted_model(tmp_path, script, tiny_models.CHAT_TEMPLATE), "--temp", 0) as server:

        def ending(*stop):
            whole = server.ask("/completion", prompt="\n", stop=stop)
            assert (
                "".join(e["content"] for e in server.stream("/completion", prompt="\n", stop=stop)) == whole["content"]
            )
            return whole["content"], whole["stop_type"], whole["stopping_word"]

        assert ending() == ("Okus", "eos", "")
        # The "k" is held back as the start of another stop string, and must still arrive.
        assert ending("kx", "<|im_start|>") == ("Ok", "word", "<|im_start|>")
        assert ending("<|im_end|>") == ("Okus", "word", "<|im_end|>")
        assert ending("<|im_", "start") == ("Okus", "eos", "")
        reply = server.ask(MESSAGES, messages=HELLO, max_tokens=9, stop_sequences=["<|im_start|>"])
        assert (reply["content"][0]["text"], reply["stop_sequence"]) == ("Ok", "<|im_start|>")
