"""Published templates get their own format, and the calls that they write are read back."""

import json
import os
import re
import time
from collections import Counter

import jsonschema
import pytest
import tiny_models
from agents import ChatAgent
from reciting import Reciter
from serving import CHAT, HELLO, Server
from template_oracle import call_form, corpus, corpus_folders, ours, own_text, templates_in, their_chat
from test_serve_tools import OFFER, TOOLS, WEATHER, WRITE

# Where the calls are in a prompt, said apart from the descriptors.
HERMES = "<tool_call>.*</tool_call>"
DEEPSEEK = "<｜tool▁calls▁begin｜>.*<｜tool▁calls▁end｜>"
CALLS = {
    "apertus": r"<\|tools_prefix\|>.*<\|tools_suffix\|>",
    "apriel": "<tool_calls>.*</tool_calls>",
    "cohere": r"<\|START_ACTION\|>.*<\|END_ACTION\|>",
    "deepseek-dsml": "<｜DSML｜.*calls>",
    "deepseek-v3": DEEPSEEK,
    "deepseek-v3.1": DEEPSEEK,
    "functionary": "<function=.*</function>",
    "gemma4": r"<\|tool_call>.*<tool_call\|>",
    "gigachat": r"<\|function_call\|>.*\}",
    "glm": HERMES,
    "granite": r"<\|tool_call\|>.*\]",
    "harmony": r" to=functions.*\}",
    "hunyuan": "<tool_calls:opensource>.*</tool_calls:opensource>",
    "json": HERMES,
    "k2-horizon": r"<ifm\|tool_calls>.*</ifm\|tool_calls>",
    "kimi": r"<\|tool_calls_section_begin\|>.*<\|tool_calls_section_end\|>",
    "kimi-k3": r"<\|open\|>tools.*<\|close\|>message<\|sep\|>",
    "lfm2": r"<\|tool_call_start\|>.*<\|tool_call_end\|>",
    "llama": r'\{"name".*\}',
    "minimax": "<minimax:tool_call>.*</minimax:tool_call>",
    "minimax-m1": "<tool_calls>.*</tool_calls>",
    "mistral": r"\[TOOL_CALLS\].*\}",
    "mistral-nemo": r"\[TOOL_CALLS\].*\}\]",
    "muse": r" to=\w+<\|message\|><atem:.*</atem:function_calls>",
    "nemotron": "<TOOLCALL>.*</TOOLCALL>",
    "olmo": "<function_calls>.*</function_calls>",
    "phi": r"<\|tool_call\|>.*<\|/tool_call\|>",
    "seed": "<seed:tool_call>.*</seed:tool_call>",
    "smollm3": HERMES,
    "xml": HERMES,
}
ONE_CALL_A_REPLY = {"gigachat", "harmony", "llama"}
KNOWN = {
    "Qwen-Qwen3-0.6B": "json",
    "Qwen3-Coder": "xml",
    "meta-llama-Llama-3.1-8B-Instruct": "llama",
    "google-gemma-4-31B-it": "gemma4",
    "google-gemma-2-2b-it": "generic",
    "openai-gpt-oss-120b": "harmony",
    "Mistral-Small-3.2-24B-Instruct-2506": "mistral",
    "GLM-4.6": "glm",
    "deepseek-ai-DeepSeek-V3.1": "deepseek-v3.1",
    "deepseek-ai-DeepSeek-V4": "deepseek-dsml",
    "Kimi-K2-Thinking": "kimi",
    "MiniMax-M2": "minimax",
    "LFM2-8B-A1B": "lfm2",
    "ibm-granite-granite-3.3-2B-Instruct": "granite",
    "HuggingFaceTB-SmolLM3-3B": "smollm3",
    "muse-glimmer": "muse",
    "phi4": "generic",
    "phi4_mini": "phi",
}


def published(name):
    """A template of the corpus that scripts/test-env.sh installs. Another corpus need not have it."""
    paths = [path for folder in corpus_folders() if (path := folder / f"{name}.jinja").exists()]
    if not paths and "PACELINE_TEMPLATE_CORPUS" in os.environ:
        pytest.skip("the corpus lacks it")
    return paths[0].read_bytes().decode()


@pytest.mark.parametrize("name", KNOWN)
def test_a_published_template_gets_the_format_of_its_family(name):
    assert call_form(published(name)) == KNOWN[name]


@pytest.mark.parametrize("folder", corpus_folders(), ids=lambda folder: folder.name)
def test_four_in_five_templates_that_know_tools_get_their_own_format(folder):
    sources = {case.id: case.values[0].read_bytes().decode() for case in templates_in(folder, leave_out="_training")}
    forms = {name: call_form(source) for name, source in sources.items()}
    capable = [forms[name] for name, source in sources.items() if re.search(r"\btools\b|tool_calls", source)]
    own = sum(form in CALLS for form in capable)
    print(f"{folder.name}: {own} of {len(capable)}", Counter(capable))
    assert own >= 0.8 * len(capable) > 0


@pytest.mark.parametrize("path", corpus())
def test_the_calls_that_a_template_writes_pass_the_grammar_and_are_read_back(path, tmp_path):
    template = '{% set bos_token = "" %}' + path.read_bytes().decode()  # the tiny model has none
    form = call_form(template)
    if form in ("generic", None):
        pytest.skip("it has no format of its own")
    # Some of LFM's templates put quotes around a string and escape nothing.
    tricky = ("write", WRITE[1] | {"text": "a line, (b=c)"}) if form == "lfm2" else WRITE
    calls = [tricky] if form in ONE_CALL_A_REPLY else [tricky, WEATHER]
    past = [
        {"id": f"call0000{i}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for i, (name, arguments) in enumerate(calls)
    ]
    results = [{"role": "tool", "tool_call_id": call["id"], "content": "RESULT"} for call in past]
    chats = [HELLO, [*HELLO, {"role": "assistant", "content": "", "tool_calls": past}, *results]]
    job = {"template": template, "now": int(time.time()), "eos": "<|im_end|>"}
    prompt, history = (got["text"] for got in ours([job | {"chat": {"messages": c, "tools": OFFER}} for c in chats]))
    written = re.search(CALLS[form], history.rpartition("Hello")[2].partition("RESULT")[0], re.S)[0]
    model = Reciter(tmp_path, template, positions=len(prompt) + 1024)
    model.learn(prompt, "</think>\n\n" * prompt.rstrip().endswith("<think>") + written)
    with Server(model.write()) as server:
        agent = ChatAgent(server, TOOLS)
        agent.say("Hello")
        turn = agent.ask()
        assert (turn.text, turn.calls) == ("", calls)


SHORT = {"type": "string", "maxLength": 4}
PROPERTIES = {
    "a b": SHORT,
    "n": {"type": ["integer", "null"], "minimum": -9, "maximum": 9},
    "pick": {"enum": ["x", "1", 2, "it's", True]},
    "list": {"type": "array", "maxItems": 2, "items": {"anyOf": [SHORT, {"type": "boolean"}]}},
    "inner": {"type": "object", "properties": {"k:": SHORT, "z": {"type": "null"}}, "required": ["k:"]},
}
MIXED = {
    "type": "object",
    "properties": PROPERTIES,
    "required": ["a b", "list", "inner"],
    "additionalProperties": False,
}


@pytest.fixture(scope="module")
def random_model(tmp_path_factory):
    return tiny_models.write_model(tmp_path_factory.mktemp("random"), max_position_embeddings=4096)


@pytest.mark.parametrize("form", CALLS)
def test_whatever_the_grammar_lets_a_random_model_write_is_read_as_a_valid_call(form, random_model):
    tools = [{"type": "function", "function": {"name": name, "parameters": MIXED}} for name in ("f", "f2")]
    bias = {tiny_models.IM_END: 8} | {ord(c): -2 for c in " \t\r\n"} | {ord(c): 2 for c in "\"'\\<>,}"}
    request = {"messages": HELLO, "tools": tools, "tool_choice": "required", "enable_thinking": False}
    with Server(random_model, "--tool-format", form, "--draft", "off") as server:
        reply = server.ask(CHAT, **request, n=6, max_tokens=1000, seed=1, temperature=1, logit_bias=bias)
    calls = []
    for choice in reply["choices"]:
        assert not choice["message"]["content"]
        calls += choice["message"].get("tool_calls", [])[: -1 if choice["finish_reason"] == "length" else None]
    assert len(calls) >= 4
    for call in calls:
        jsonschema.validate(json.loads(call["function"]["arguments"]), MIXED)


EFFORTS = {
    "openai-gpt-oss-120b": {"minimal": "Reasoning: low", "medium": "Reasoning: medium", "max": "Reasoning: high"},
    "glm5_2": {"low": "Effort: High", "xhigh": "Effort: Max"},
    "Kimi-K3": {"minimal": "effort=low", "medium": "effort=high"},
    "tencent-Hy3": {"medium": "effort:high", "minimal": "effort:low"},
    "qwen3_8": {"high": "set to xhigh", "minimal": "set to low"},
    "mistral_large_4": {"xhigh": '"reasoning_effort": "high"'},
    "muse-glimmer": {"low": "strength: low"},
}


def with_effort(template, effort):
    kwargs = {"reasoning_effort": effort, "enable_thinking": True}
    [got] = ours([{"template": template, "chat": {"messages": HELLO, "chat_template_kwargs": kwargs}}])
    return got.get("text") or got["error"]


@pytest.mark.parametrize("name", EFFORTS)
def test_a_published_template_gets_the_nearest_effort_that_it_knows(name):
    for effort, words in EFFORTS[name].items():
        assert words in with_effort(published(name), effort), effort


def test_effort_levels_are_found_from_what_a_template_does():
    strict = "{{ raise_exception('?') if reasoning_effort not in ['low', 'xhigh'] }}{{ reasoning_effort }}"
    assert [with_effort(strict, e) for e in ("minimal", "medium", "high", "max")] == ["low", "low", "xhigh", "xhigh"]
    assert with_effort(strict, "turbo") == "chat template: ?"
    only_max = "{{ 'utmost' if reasoning_effort == 'max' else 'usual' }}"
    assert [with_effort(only_max, e) for e in ("low", "high", "xhigh")] == ["usual", "usual", "utmost"]
    assert with_effort("{{ reasoning_effort | default('medium') }}", "max") == "max"


@pytest.mark.parametrize("system", [[], [{"role": "system", "content": "Be brief."}]])
def test_phi_gets_its_tools_in_the_system_message(system):
    template, functions = published("phi4_mini"), json.dumps([tool["function"] for tool in OFFER])
    first = system[0] if system else {"role": "system", "content": "You are a helpful assistant with some tools."}
    [got] = ours([{"template": template, "chat": {"messages": [*system, *HELLO], "tools": OFFER}}])
    assert got["text"] == their_chat(template, {"messages": [first | {"tools": functions}, *HELLO]})["text"]
    assert "<|tool|>\0<|/tool|>" in own_text(got)  # a tool's description cannot become a control token


def test_gemmas_turn_is_started_again_after_words_that_came_with_a_call():
    call = {"id": "1", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
    messages = [*HELLO, {"role": "assistant", "content": "Wait.", "tool_calls": [call]}]
    messages += [{"role": "tool", "tool_call_id": "1", "content": "Mild"}]
    begun = {"messages": [*messages, {"role": "assistant", "content": "It is"}], "continue_final_message": True}
    jobs = [{"template": published("google-gemma-4-31B-it"), "chat": chat} for chat in ({"messages": messages}, begun)]
    assert [got["text"].partition("Wait.")[2] for got in ours(jobs)] == [
        "<turn|>\n<|turn>model\n",
        "<turn|>\n<|turn>model\nIt is",
    ]
