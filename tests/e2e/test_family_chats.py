"""With its published template and no flag, each family gets its prompt, reply format, end tokens and sampling."""

import json
from dataclasses import dataclass, replace

import pytest
import tiny_models
from families import all_variants, write_variant
from llama_cpp_converter import convert_with_llama_cpp
from model_tools import convert, inspect
from reciting import Reciter
from serving import CHAT, HELLO, Server
from template_oracle import MIDNIGHT, their_chat
from test_formats import published
from tiny_models import VOCAB_SIZE, edit_json, write_json

SAMPLING = {"temperature": 0.6, "top_k": 20, "top_p": 0.9}
BOS = "<|endoftext|>"


@dataclass(frozen=True)
class Chat:
    variant: str
    tool_format: str
    ends: str  # the tokenizer's end token, and then the others of generation_config.json. The last one ends an answer
    reply: str = "Yes."  # what the model writes after the prompt. If it reasons, its reasoning is "Hm."
    markers: str = ""  # other control tokens, which must end nothing


QWEN = "<|im_end|> <|endoftext|> <|im_end|>"
THINKS, THINKING = "<think>Hm.</think>Yes.", "Hm.</think>Yes."  # the second follows a prompt that opens the reasoning
DEEPSEEK = "<｜end▁of▁sentence｜>"
LAGUNA = "〈|EOS|〉 </assistant>"
HARMONY = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Yes."
MUSE = " to=self<|message|>Hm.<|eom|><|start|>assistant to=user<|message|>Yes."

# Qwen3-Next's Instruct and Thinking models have the templates of the 2507 models.
CHATS = {
    "google-gemma-2-2b-it": Chat("gemma2", "generic", "<eos> <end_of_turn>", markers="<start_of_turn>"),
    "google-gemma-4-31B-it": Chat(
        "gemma4-31b",
        "gemma4",
        "<eos> <|tool_response> <turn|>",
        "<|channel>thought\nHm.<channel|>Yes.",
        "<|turn> <|channel> <channel|>",
    ),
    "openai-gpt-oss-120b": Chat(
        "gpt_oss-truncated",
        "harmony",
        "<|return|> <|endoftext|> <|call|> <|return|>",
        HARMONY,
        "<|start|> <|channel|> <|message|> <|end|>",
    ),
    "LFM2.5-Instruct": Chat("lfm2", "lfm2", "<|im_end|>"),
    "LFM2.5-8B-A1B": Chat("lfm2_moe", "lfm2", "<|im_end|>", THINKS),
    "ibm-granite-granite-4.0": Chat("granite4-hybrid", "json", "<|end_of_text|>", markers="<|end_of_role|>"),
    "NVIDIA-Nemotron-Nano-v2": Chat("nemotron_h", "nemotron", "<SPECIAL_12>", THINKING, "<SPECIAL_10>"),
    "NVIDIA-Nemotron-3-Nano-30B-A3B-BF16": Chat("nemotron_h-experts", "xml", "<|im_end|>", THINKING),
    "GLM-4.7-Flash": Chat("glm4_moe_lite", "glm", "<|endoftext|> <|observation|> <|user|>", THINKING, "<|assistant|>"),
    "deepseek-ai-DeepSeek-V3.1": Chat("deepseek_v3", "deepseek-v3.1", DEEPSEEK, THINKING, "<｜Assistant｜>"),
    "Kimi-K2-Thinking": Chat("deepseek_v3", "kimi", "[EOS] <|im_end|>", THINKS, "<|im_middle|>"),
    "qwen3_instruct_2507": Chat("qwen3_next", "json", QWEN),
    "qwen3_thinking_2507": Chat("qwen3_next", "json", QWEN, THINKING),
    "qwen3_coder_next": Chat("qwen3_next", "xml", QWEN),
    "qwen3_vl": Chat("qwen3_vl", "json", QWEN),
    "qwen3_8": Chat("qwen4_exp-other", "xml", QWEN, THINKING),
    "poolside-Laguna-XS.2": Chat("laguna", "glm", LAGUNA, THINKING, "<assistant>"),
    "muse-glimmer": Chat("muse_glimmer", "muse", "<|end_of_text|> <|eot|>", MUSE, "<|start|> <|message|> <|eom|>"),
    "mistralai-Ministral-3-14B-Reasoning-2512": Chat(
        "mistral3", "mistral", "</s>", "[THINK]Hm.[/THINK]Yes.", "[THINK] [/THINK] [/INST]"
    ),
    "microsoft-Phi-3.5-mini-instruct": Chat(
        "phi3-short-factors", "generic", "<|endoftext|> <|end|>", markers="<|user|>"
    ),
    "phi4": Chat("phi3-short-factors", "generic", "<|im_end|>", markers="<|im_sep|>"),
    "phi4_mini": Chat("phi3-short-factors", "phi", "<|endoftext|> <|end|>", markers="<|user|> <|assistant|>"),
    "phi4_mini_reasoning": Chat("phi3-short-factors", "phi", "<|endoftext|> <|end|>", THINKS),
}


def new_tokens(chat):
    spellings = dict.fromkeys(f"{chat.ends} {chat.markers}".split())
    return [token for token in spellings if token not in tiny_models.ADDED_TOKENS]


def publish(folder, template, chat):
    """Gives a folder what its publisher's has beside the weights. Returns the id of each added token."""
    tiny_models.write_tokenizer(folder, None)
    tokens = json.loads((folder / "tokenizer.json").read_text())["added_tokens"]
    tokens += [tokens[0] | {"id": i, "content": text} for i, text in enumerate(new_tokens(chat), VOCAB_SIZE)]
    edit_json(folder / "tokenizer.json", added_tokens=tokens)
    ids = {token["content"]: token["id"] for token in tokens}
    ends = [ids[token] for token in dict.fromkeys(chat.ends.split())]
    edit_json(folder / "tokenizer_config.json", bos_token=BOS, eos_token=chat.ends.split()[0])
    if "text_config" not in json.loads((folder / "config.json").read_text()):
        edit_json(folder / "config.json", bos_token_id=ends[0], eos_token_id=ends)
    write_json(folder / "generation_config.json", SAMPLING | {"do_sample": True, "eos_token_id": ends})
    (folder / "chat_template.jinja").write_text(template)
    return ids


@pytest.mark.parametrize("name", CHATS)
def test_every_kind_of_file_gives_the_format_the_end_tokens_and_the_sampling(tmp_path, name):
    chat, template = CHATS[name], published(name)
    variant, room = all_variants()[chat.variant], {"vocab_size": VOCAB_SIZE + len(new_tokens(chat))}
    text = variant.config.get("text_config")
    config = variant.config | ({"text_config": text | room} if text else room)
    folder = write_variant(tmp_path / "model", replace(variant, config=config))
    ids = publish(folder, template, chat)
    theirs = convert_with_llama_cpp(folder, tmp_path / "theirs.gguf", *variant.converter_flags)
    for model in (folder, convert(folder, tmp_path / "ours.gguf"), theirs):
        found = inspect(model)
        ends = {token for token in ids if ids[token] in found["end_tokens"]}
        assert (found["chat_template"], found["tool_format"]) == (template, chat.tool_format), model.name
        assert ends >= set(chat.ends.split()) and not ends & set(chat.markers.split()), model.name
        assert found["sampling"] == pytest.approx(SAMPLING), model.name


@pytest.mark.parametrize("name", CHATS)
def test_a_reply_is_parted_into_reasoning_and_answer_and_ends(tmp_path, name):
    chat, template = CHATS[name], published(name)
    settings = {"enable_thinking": True, "thinking": True}
    request = {"messages": HELLO, "chat_template_kwargs": settings | {"today": f"{MIDNIGHT:%Y-%m-%d}"}}
    tokens = {"bos_token": BOS, "eos_token": chat.ends.split()[0]}
    prompt = their_chat(template, request | {"chat_template_kwargs": settings | tokens})["text"]
    model = Reciter(tmp_path / "model", None, "control", new_tokens(chat))
    model.learn(prompt, f"{chat.reply}{chat.ends.split()[-1]}past the end")
    publish(model.write(), template, chat)
    for path in (model.folder, convert(model.folder, tmp_path / "model.gguf", "--quant", "f32")):
        with Server(path) as server:
            assert server.ask("/apply-template", **request)["prompt"] == prompt
            [choice] = server.ask(CHAT, **request)["choices"]
        said = choice["message"].get("reasoning_content"), choice["message"]["content"], choice["finish_reason"]
        assert said == ("Hm." if "Hm." in chat.reply else None, "Yes.", "stop")
