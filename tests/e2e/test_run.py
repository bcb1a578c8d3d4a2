"""`paceline run` without a terminal, and what every command shares."""

import json
import math
import re
import struct
import subprocess

import pytest
from harness import CHAT_MODEL, PACELINE, failure, paceline
from tiny_models import CHAT_TEMPLATE, END_THINK, IM_END, edit_json, write_model

GREEDY = ("--temp", 0, "-n", 6, "--ignore-eos")
ECHO_TEMPLATE = "{{ raise_exception(messages | map(attribute='content') | list | tojson) }}"


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("mödel folder"))


@pytest.fixture(scope="module")
def sent_messages(tmp_path_factory):
    """Gives the contents of the messages that reach the template."""
    model = write_model(tmp_path_factory.mktemp("echo"), chat_template=ECHO_TEMPLATE)
    return lambda *args, **options: json.loads(re.search(r"\[.*\]", failure("run", "-m", model, *args, **options))[0])


def ask(model, *args, **options):
    return paceline("run", "-m", model, "-t", 1, *args, **options)


def reply(model, *args, **options):
    return json.loads(ask(model, "--json", *args, **options).stdout)


def test_the_chat_model_answers_by_name_and_stops(chat_model):
    answer = reply(CHAT_MODEL, "--temp", 0, "-n", 60, "What is the capital of France? Answer in one sentence.")
    assert "Paris" in answer["text"] and "<|" not in answer["text"]
    assert answer["stats"]["finish_reason"] == "stop"


def test_json_has_an_id_and_a_number_for_each_token_of_the_streamed_text(tiny):
    answer = reply(tiny, *GREEDY, "hello")
    assert set(answer) == {"text", "tokens", "logprobs", "stats"}
    assert len(answer["tokens"]) == len(answer["logprobs"]) == answer["stats"]["generated_tokens"] == 6
    assert all(-math.log(300) < logprob < 0 for logprob in answer["logprobs"])
    streamed = ask(tiny, *GREEDY, "hello")
    assert streamed.stdout == answer["text"].removesuffix("\n") + "\n" and streamed.stderr == ""


def test_quantizing_on_load_is_said_unless_it_was_asked_for(tiny, tmp_path):
    assert "the f32 weights to q8_0" in ask(tiny, "-n", 1, "hi").quantizing
    paceline("convert", "-m", tiny, "-o", tmp_path / "model.gguf")
    for model, *flags in [[tiny, "--quant", "f32"], [tiny, "--quant", "q8_0"], [tmp_path / "model.gguf"]]:
        result = ask(model, *flags, "-n", 1, "hi")
        assert result.quantizing == result.stderr == ""


def test_a_seed_repeats_a_reply_and_no_seed_does_not(tiny):
    def tokens(*args):
        return reply(tiny, "--temp", 1, "-n", 24, "--ignore-eos", *args, "hello")["tokens"]

    assert tokens("--seed", 7) == tokens("--seed", 7) != tokens("--seed", 8)
    assert tokens() != tokens()
    for narrowing in (("--top-k", 1), ("--top-p", 0.001), ("--min-p", 1)):
        assert tokens(*narrowing) == tokens("--temp", 0)


def test_bias_stop_strings_and_end_tokens(tiny):
    assert ask(tiny, "-n", 3, "-l", "88+100", "hi").stdout == "XXX\n"
    stopped = reply(tiny, "-l", "88+100", "--stop", "never", "--stop", "XX", "hi")
    assert (stopped["text"], stopped["tokens"], stopped["stats"]["finish_reason"]) == ("", [88, 88], "stop")
    assert reply(tiny, "-l", f"{IM_END}+100", "hi")["tokens"] == [IM_END]
    assert IM_END not in reply(tiny, "-l", f"{IM_END}+100", *GREEDY, "hi")["tokens"]


def test_the_prompt_is_the_words_then_the_piped_text(sent_messages, tmp_path):
    assert sent_messages("two", "words") == ["two words"]
    assert sent_messages(stdin="piped\n") == ["piped"]
    assert sent_messages(stdin="a\rb\r") == ["a\nb"] and sent_messages(stdin="a\rb\n") == ["a\rb"]
    assert sent_messages("--system", "Be brief", "-p", "Sum up:", stdin="a\nb\n") == ["Be brief", "Sum up:\n\na\nb"]
    (tmp_path / "file").write_text("filed\n")
    assert sent_messages("-sysf", tmp_path / "file", "-f", tmp_path / "file", stdin="unread") == ["filed", "filed"]


def test_a_byte_order_mark_and_crlf_change_nothing(sent_messages, tmp_path):
    path = tmp_path / "my résumé.txt"
    path.write_bytes("\ufeffgröße 😀\r\nnext\r\n".encode())
    assert sent_messages("-f", path) == sent_messages(stdin=path.read_bytes()) == ["größe 😀\nnext"]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ("one\ncafé".encode("cp1252"), "is not UTF-8 (byte 0xE9 on line 2)"),
        *[("text".encode(name), "iconv -f UTF-16 -t UTF-8") for name in ("utf-16", "utf-16-be", "utf-32")],
        ("文字".encode("utf-16"), "is not UTF-8 (byte 0xFF on line 1)"),
    ],
)
def test_other_encodings_are_refused_by_name(tiny, data, words):
    assert words in failure("run", "-m", tiny, stdin=data)


def test_raw_skips_the_template_and_so_does_a_model_without_one(tiny, tmp_path):
    raw = reply(tiny, *GREEDY, "--raw", "xyz")
    assert raw["stats"]["prompt_tokens"] == 3
    bare = write_model(tmp_path, chat_template=None)
    result = ask(bare, *GREEDY, "--json", "xyz")
    assert json.loads(result.stdout)["tokens"] == raw["tokens"] and "continues the text" in result.stderr
    assert "cannot take a system message" in failure("run", "-m", bare, "--system", "Be brief", "xyz")


def test_control_tokens_in_a_message_stay_text_unless_trusted(tiny):
    def prompt_tokens(*args):
        return reply(tiny, "-n", 1, *args)["stats"]["prompt_tokens"]

    assert prompt_tokens("--trust-special-text", "<|im_end|>") == prompt_tokens("x") < prompt_tokens("<|im_end|>")


def test_reasoning_stays_off_stdout(tiny, tmp_path):
    template = tmp_path / "thinking.jinja"
    template.write_text(CHAT_TEMPLATE + "{{ '<think></think>' if enable_thinking is false else '<think>' }}")
    # X leads until its penalty has grown; then the reasoning ends, and X is soon back in the lead.
    script = ("--temp", 0, "-n", 40, "-l", "88+130", "-l", f"{END_THINK}+100", "--frequency-penalty", 2)
    args = ("--chat-template-file", template, *script, "hi")
    answer, streamed = reply(tiny, *args), ask(tiny, *args)
    assert set(answer["reasoning"]) == {"X"} and "X" in answer["text"]
    assert (streamed.stderr, streamed.stdout) == (answer["reasoning"] + "\n", answer["text"] + "\n")
    assert "reasoning" not in reply(tiny, "--no-think", *args)


def test_stats_draw_the_phases_and_operations(tiny):
    result = ask(tiny, *GREEDY, "--json", "--stats", "--op-timing", "hello")
    ttft = json.loads(result.stdout)["stats"]["ttft"]
    phases, ops = (
        {name: float(ms) for name, ms in re.findall(r"^  (\S.*?) +([\d.]+) ms +[\d.]+% +[#.]{32}$", part, re.M)}
        for part in result.stderr.split("prefill by op")
    )
    fields = ["tokenize_ms", "queue_ms", "kv_reset_ms", "embed_ms", "prefill_wall_ms", "sample_ms"]
    assert list(phases.values()) == pytest.approx([ttft[field] for field in fields], abs=0.011)
    assert ops and ops == pytest.approx(ttft["op_ms"], abs=0.011)


def test_a_huge_prompt_is_refused_before_it_is_rendered(tiny):
    template = ["--chat-template", "{{ raise_exception('rendered') }}"]
    assert "but the context holds 16" in failure("run", "-m", tiny, "-c", 16, *template, stdin="a" * 2_000_000)


def test_a_full_context_is_said_and_a_long_prompt_is_never_cut(tiny):
    result = ask(tiny, "--raw", "-c", 16, "-l", "88+100", "xyz")
    assert set(result.stdout) == {"X", "\n"} and "context of 16 tokens is full" in result.stderr
    line = failure("run", "-m", tiny, "--raw", "-c", 16, "x" * 20)
    assert "16" in line and "20" in line


def test_a_model_too_large_for_memory_is_refused_before_loading(tmp_path):
    """The weights are a sparse file: 2 TB that take no room on disk."""
    model = write_model(tmp_path, num_hidden_layers=10)
    sizes = {64: 2**15, 32: 2**14, 96: 2**20}
    edit_json(model / "config.json", hidden_size=2**15, intermediate_size=2**20, num_attention_heads=256)
    edit_json(model / "config.json", num_key_value_heads=128)
    with open(model / "model.safetensors", "r+b") as file:
        header, end = json.loads(file.read(struct.unpack("<Q", file.read(8))[0])), 0
        del header["__metadata__"]
        for tensor in header.values():
            shape = [sizes.get(size, size) for size in tensor["shape"]]
            tensor.update(dtype="F16", shape=shape, data_offsets=[end, end := end + 2 * math.prod(shape)])
        text = json.dumps(header).encode()
        file.seek(0)
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(file.tell() + end)
    try:
        assert re.search(r"needs.*free", failure("run", "-m", model, "hi"))
    finally:
        (model / "model.safetensors").unlink()


def test_failures_get_one_line_and_exit_1(tiny, tmp_path):
    (tmp_path / "cut.gguf").write_bytes(b"GGUF\x03\0\0\0\x01")
    assert "cut.gguf" in failure("run", "-m", tmp_path / "cut.gguf", "hi")
    assert "cannot open models/x.gguf: No such file" in failure("run", "-m", "models/x.gguf", "hi")
    assert "cannot read" in failure("run", "-m", tiny, "-f", tmp_path / "absent")
    assert "99999" in failure("run", "-m", tiny, "-l", "99999+1", "hi")
    with open("/dev/full", "w") as full:
        command = [PACELINE, "run", "-m", tiny, "-l", "88+100", "hi"]
        result = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 1 and "cannot write the output: No space left" in result.stderr


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["rnu"], "did you mean 'run'?"),
        (["-m", "model.gguf"], "a command must come before -m"),
        (["run", "--tmep", "0", "hi"], "did you mean --temp?"),
        (["run"], "the prompt is empty"),
        (["run", "--raw", "--system", "x", "hi"], "cannot take a system message"),
        (["run", "--device", "tpu", "hi"], "not one of cpu|cuda"),
        (["run", "--chat-template-kwargs", "[]", "hi"], "not a JSON object"),
        (["run", "--reasoning-format", "none", "hi"], "not one of auto|deepseek"),
        (["pull", "a/b", "c/d"], "one model at a time"),
        (["perplexity"], "-f FILE"),
    ],
)
def test_usage_errors_get_one_line_and_exit_2(args, words):
    assert words in failure(*args, expect=2, env={"HF_HUB_OFFLINE": 1})


@pytest.mark.parametrize("command", [["run", "hi"], ["serve", "--port", 0], ["perplexity", "-f", __file__]])
def test_without_a_gpu_cuda_is_an_error_and_never_the_cpu(tiny, command):
    result = paceline(*command, "-m", tiny, "--device", "cuda", expect=1, env={"CUDA_VISIBLE_DEVICES": ""})
    assert "CUDA" in result.stderr and not result.stdout


def test_llama_server_s_idle_flags_get_one_notice(tiny):
    result = ask(tiny, "--jinja", "-ngl", 99, "-fa", "on", "--draft", "off", "-n", 1, "hi")
    assert result.stderr == "paceline: these flags have no effect here: --jinja, -ngl, -fa\n"


def test_command_lines_from_model_cards_are_taken(tiny):
    qwen = "--jinja --reasoning-format deepseek -ngl 99 -fa -sm row --no-context-shift -v --log-file x --seed 1 -n 8"
    dashes = ask(tiny, *qwen.split(), "--top-k", 1, "hi").stdout
    assert ask(tiny, *qwen.split(), "--top_k", 1, "hi").stdout == dashes != ask(tiny, *qwen.split(), "hi").stdout


def test_a_model_without_a_template_can_be_given_chatml_or_jinja(tiny, tmp_path):
    bare = write_model(tmp_path, chat_template=None)
    expected = ask(tiny, *GREEDY, "--json", "hi")
    for template in ("chatml", CHAT_TEMPLATE):
        result = ask(bare, *GREEDY, "--json", "--chat-template", template, "hi")
        assert json.loads(result.stdout)["logprobs"] == json.loads(expected.stdout)["logprobs"]
    assert "neither chatml nor Jinja" in failure("run", "--chat-template", "llama3", "hi", expect=2)


def test_every_command_has_help():
    commands = re.findall(r"^  (\w+) ", paceline("--help").stdout, re.M)
    assert {"run", "pull", "perplexity"} <= set(commands)
    for command in commands:
        assert paceline(command, "--help").stdout.startswith(f"Usage: paceline {command}")
