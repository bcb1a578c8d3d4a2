"""Usage: seeds.py PACELINE FOLDER. Writes the harnesses' model, and each one's first inputs in seeds/NAME."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import gguf
import tiny_models
from random_schemas import random_schemas

TEMPLATES = Path(tiny_models.__file__).parent / "templates"
SMALL = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2, "num_key_value_heads": 1}
SCHEMA = {"type": "object", "properties": {"a": {"type": "string"}, "n": {"type": "integer"}}, "required": ["a"]}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
YARN = {"rope_type": "yarn", "factor": 4.0}
MODELS = {
    "llama": {"num_hidden_layers": 1, "rope_scaling": LLAMA3 | {"original_max_position_embeddings": 64}},
    "qwen2": {"num_hidden_layers": 1, "rope_scaling": YARN | {"original_max_position_embeddings": 1024}},
    "gpt2": {"n_embd": 32, "n_head": 2, "n_layer": 1, "num_key_value_heads": 2},
    "gemma3_text": {"num_hidden_layers": 2, "sliding_window_pattern": 2},
    "qwen3_moe": {"num_hidden_layers": 1, "num_experts": 2, "num_experts_per_tok": 1},
    "qwen3_5_text": {"num_hidden_layers": 2, "full_attention_interval": 2, "linear_num_value_heads": 2},
}


def model_seeds(paceline, scratch):
    """Headers without their weights: GGUF's, and the folders'."""
    files, folders = [], []
    for architecture, changes in MODELS.items():
        folder = tiny_models.write_model(scratch / architecture, architecture, **SMALL | changes)
        weights = (folder / "model.safetensors").read_bytes()
        header = json.loads(weights[8 : 8 + int.from_bytes(weights[:8], "little")])
        members = {name: json.loads((folder / name).read_text()) for name in ["config.json", "tokenizer_config.json"]}
        members["generation_config.json"] = {"eos_token_id": [1, 2], "temperature": 0.7, "top_k": 20, "do_sample": True}
        folders.append(members | {"model.safetensors": header})
        file = scratch / f"{architecture}.gguf"
        subprocess.run([paceline, "convert", "-m", folder, "-o", file], check=True, stdout=subprocess.DEVNULL)
        files.append(file.read_bytes()[: gguf.GGUFReader(file).data_offset])
    index = {"weight_map": dict.fromkeys(header.keys() - {"__metadata__"}, "model.safetensors")}
    one = b'{"a":{"dtype":"BF16","shape":[2,1],"data_offsets":[0,4]}}'
    whole = len(one).to_bytes(8, "little") + one + bytes(4)
    return files, [*folders, folders[-1] | {"model.safetensors.index.json": index}, whole]


def tokenizer_seeds(model):
    text = "the  rain's <|im_end|>e\u0301 [w] 1234\n\n\ufb01 \U0001f600 <s>then"
    described = json.loads((model / "tokenizer.json").read_text())
    byte_level = described["pre_tokenizer"]
    split = {"type": "Split", "pattern": {"Regex": r"\p{L}+|\s+(?!\S)"}, "behavior": "Isolated", "invert": False}
    steps = [split, {"type": "Digits", "individual_digits": True}, byte_level | {"use_regex": False}]
    splitting = {"normalizer": {"type": "NFKC"}, "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}}

    pieces = ["<unk>", "<s>", *(f"<0x{byte:02X}>" for byte in range(256)), *"▁then", "th", "the", "▁the"]
    bpe = {"type": "BPE", "vocab": {piece: i for i, piece in enumerate(pieces)}, "unk_token": "<unk>"}
    bpe |= {"merges": [["t", "h"], ["th", "e"], ["▁", "the"]], "byte_fallback": True, "fuse_unk": True}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], True)
    added = [{"id": 1, "content": "<s>", "special": True}, {"id": len(pieces), "content": "[w]", **flags}]
    mark = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
    unmark = {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}
    decoders = [unmark, {"type": "ByteFallback"}, {"type": "Fuse"}, {"type": "Strip", "content": " ", "start": 1}]
    single = [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}]
    template = {"type": "TemplateProcessing", "single": single, "special_tokens": {"<s>": {"ids": [1]}}}
    spm = {"model": bpe, "added_tokens": added, "post_processor": template}
    spm["decoder"] = {"type": "Sequence", "decoders": decoders}
    marking = {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"}, mark]}
    metaspace = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": True}
    settings = {"tokenizer_config.json": {"add_bos_token": True}, "special_tokens_map.json": {"bos_token": "<s>"}}
    return [
        *({"tokenizer.json": described | part, "text": text} for part in [{}, splitting]),
        {"tokenizer.json": spm | {"normalizer": marking}, "text": text, **settings},
        {"tokenizer.json": spm | {"pre_tokenizer": metaspace}, "text": text},
    ]


def jinja_seeds():
    lines = (TEMPLATES / "snippets.txt").read_text().splitlines()
    snippets = [line.replace("¶", "\n") for line in lines if not line.startswith("##")]
    return [text.encode() for text in snippets] + [path.read_bytes() for path in TEMPLATES.glob("*.jinja")]


def schema_seeds():
    patterns = [rb"^[a-f\d]{2,4}(-\w+)?$", rb"(?:a|[^\s\u00e9])*?\.\x41", rb"^\p{L}\b.{3,}$"]
    tree = {"$defs": {"t": {"type": "array", "items": {"$ref": "#/$defs/t"}, "maxItems": 2}}, "$ref": "#/$defs/t"}
    grammars = [
        b'root ::= sum "=" [0-9]{1,3}\nsum ::= term ([-+] term)*\nterm ::= [0-9]+ | "(" sum ")" # a comment',
        rb'root ::= <think> !<[272,10-12]>* </think> ( "\x41\u00e9"? | [^\n\]] . root ){2,} <|im_end|>?',
    ]
    return [*random_schemas(1, 40), *patterns, *grammars, tree, {"type": "string", "format": "date-time"}]


def request_seeds():
    """`route` is an index into request_fuzz.c's list."""
    hello, text = {"role": "user", "content": "Hi"}, {"type": "text", "text": "Hi"}
    function = {"name": "f", "description": "Adds", "parameters": SCHEMA, "strict": True}
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": '{"a": "b"}'}}
    turns = [hello, {"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "1", "content": "2"}]
    tools = {"messages": turns, "tools": [{"type": "function", "function": function}], "tool_choice": "required"}
    sampling = {"temperature": 0.5, "top_k": 4, "top_p": 0.9, "min_p": 0.1, "seed": 1, "stop": ["a"], "n": 2}
    sampling |= {"logit_bias": {"5": 2}, "presence_penalty": 1, "repeat_penalty": 1.1, "cache_salt": "s"}
    chat = {"messages": [{"role": "system", "content": [text]}, hello], "logprobs": True, "top_logprobs": 2}
    chat |= {"response_format": {"type": "json_schema", "json_schema": {"name": "s", "schema": SCHEMA}}}
    chat |= {"prediction": {"type": "content", "content": "{}"}, "chat_template_kwargs": {"enable_thinking": False}}
    use = {"type": "tool_use", "id": "1", "name": "f", "input": {"a": "b"}}
    result = {"type": "tool_result", "tool_use_id": "1", "content": [text]}
    blocks = [hello, {"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    anthropic = {"system": [text], "messages": blocks, "tools": [{"name": "f", "input_schema": SCHEMA}]}
    anthropic |= {"tool_choice": {"type": "any"}, "thinking": {"type": "enabled", "budget_tokens": 2}}
    items = [hello, {"type": "function_call", "call_id": "1", "name": "f", "arguments": "{}"}]
    items += [{"type": "function_call_output", "call_id": "1", "output": "2"}]
    responses = {"input": items, "instructions": "Go", "tools": [{"type": "function", **function}]}
    responses |= {"reasoning": {"effort": "low"}, "text": {"format": {"type": "text"}}, "max_output_tokens": 3}
    bodies = [
        (0, chat),
        (0, tools),
        (1, {"prompt": ["a", [1, 2]], "echo": True, "logprobs": 1} | sampling),
        (2, {"prompt": [1, "a"], "n_predict": 3, "n_probs": 2, "json_schema": SCHEMA, "return_tokens": True}),
        (2, {"prompt": "a", "structured_outputs": {"regex": "a+|[b-d]{2}"}, "stop_token_ids": [5], "min_tokens": 1}),
        (2, {"prompt": "a", "guided_choice": ["a", '"b"'], "options": {"num_ctx": 1}}),
        (2, {"prompt": "a", "guided_json": {"name": "n", "schema": {"maximum": 123456789012345678901}}}),
        (3, anthropic),
        (4, responses),
        (5, {"content": "the é", "with_pieces": True, "add_special": True}),
        (6, {"tokens": [1, 200]}),
        (7, tools),
        (8, anthropic),
    ]
    return [{"route": route, "max_tokens": 3, "stream": on} | body for route, body in bodies for on in [False, True]]


def call_seeds():
    as_json = b'So <tool_call>\n{"name": "f", "arguments": {"a": "}\\"", "n": [1]}}\n</tool_call>\n'
    values = [(b"a", b"x\ny"), (b"n", b"12"), (b"u", b"None"), (b"r", b"True")]
    parameters = b"".join(b"<parameter=%s>\n%s\n</parameter>\n" % pair for pair in values)
    as_xml = b"<tool_call>\n<function=f>\n" + parameters + b"</function>\n</tool_call>"
    as_llama = b'<|python_tag|>{"name": "fg", "parameters": {}}'
    as_python = b"<|tool_call_start|>[f(a='x\\'', n=[1, None]), fg()]<|tool_call_end|>so"
    as_gemma = b'<|channel>thought\n<channel|><|tool_call>call:f{a:<|"|>x<|"|>,n:{k:1}}<tool_call|>'
    as_harmony = b"<|channel|>analysis<|message|>hm<|end|><|start|>assistant to=functions.f<|message|>{}"
    replies = [as_json, b"<think> hm " + as_json * 2, as_xml, as_llama, as_python, as_gemma, as_harmony]
    return [bytes([form, 0]) + reply for form in range(32) for reply in replies]


def cache_seeds(paceline, model, scratch):
    """A file's name, and its bytes."""
    run = [paceline, "run", "-m", model, "-t", "1", "--raw", "-n", "1", "--cache-dir", scratch, "the rain " * 20]
    subprocess.run(run, check=True, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    file = min(scratch.rglob("*.kv"))
    return [file.name.encode(), file.read_bytes()]


def main(paceline, folder):
    template = (TEMPLATES / "calls_xml.jinja").read_text()
    model = tiny_models.write_model(folder / "model", chat_template=template, **SMALL, num_hidden_layers=1)
    with tempfile.TemporaryDirectory() as scratch:
        files, folders = model_seeds(paceline, Path(scratch))
        entries = cache_seeds(paceline, model, Path(scratch) / "cache")
    seeds = {"gguf": files, "safetensors": folders, "tokenizer": tokenizer_seeds(model), "jinja": jinja_seeds()}
    seeds |= {"schema": schema_seeds(), "request": request_seeds(), "calls": call_seeds(), "cache": entries}
    for name, inputs in seeds.items():
        (folder / "seeds" / name).mkdir(parents=True, exist_ok=True)
        for i, seed in enumerate(inputs):
            data = seed if isinstance(seed, bytes) else json.dumps(seed, ensure_ascii=False).encode()
            (folder / "seeds" / name / str(i)).write_bytes(data)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
