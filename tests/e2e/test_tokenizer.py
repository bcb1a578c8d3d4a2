"""The tokenizer against the `tokenizers` library, llama.cpp and the ggml authors' test files."""

import json
import random
import re
import struct
import subprocess
from dataclasses import dataclass
from pathlib import Path

import gguf as gguf_py
import pytest
from harness import paceline, probe, run
from llama_cpp_converter import SOURCE
from tokenizer_families import CONTROL, FAMILIES, LLAMA3, PUBLISHED, byte_level, train, varied_texts
from tokenizers import Regex, Tokenizer
from tokenizers import pre_tokenizers as pre

ADD_SPECIAL, PARSE_SPECIAL = 1, 2
SHOW_CONTROL, TEXT_START = 1, 2
CONTEXT_LENGTH = 6
TEXTS = [
    "re\u0301sume\u0301",
    "r\u00e9sum\u00e9",
    "</s>pear",
    "</s> pear",
    " ",
    "a\x04b",
    "가\u11a7",
    *varied_texts(2, 1000),
]
SEPARATOR = "\n__ggml_vocab_test__\n"
VECTORS = ["command-r", "deepseek-coder", "deepseek-llm", "falcon", "gemma-4", "gpt-2", "llama-bpe", "llama-spm", "mpt"]
VECTORS += ["phi-3", "qwen2", "qwen35", "refact", "starcoder"]
REAL = {"real-gpt2": "gpt2_model", "real-smollm2": "chat_model"}


@dataclass
class Subject:
    folder: Path
    reference: Tokenizer

    def ids(self, text, add_special=False):
        return self.reference.encode(text, add_special_tokens=add_special).ids

    def plain_ids(self, text):
        self.reference.encode_special_tokens = True
        ids = self.ids(text)
        self.reference.encode_special_tokens = False
        return ids


@pytest.fixture(scope="module")
def subjects(request, tmp_path_factory):
    made = {}

    def get(name):
        if name in REAL and name not in made:
            folder = request.getfixturevalue(REAL[name])
            made[name] = Subject(folder, Tokenizer.from_file(str(folder / "tokenizer.json")))
        elif name not in made:
            folder = tmp_path_factory.mktemp(name)
            made[name] = Subject(folder, train(folder, **FAMILIES[name]))
        return made[name]

    return get


def ask(model, requests):
    lines = probe("tokenizer", model, stdin=json.dumps(requests)).stdout.split("\n")[:-1]
    assert len(lines) == len(requests)
    return [json.loads(line) for line in lines]


def assert_encodes(model, texts, flags, expected):
    for text, ids in zip(texts, ask(model, [{"text": text, "flags": flags} for text in texts]), strict=True):
        assert ids == expected(text), ascii(text)


def to_gguf(source, path, size=0):
    probe("tokenizer", source, path, size)
    return path


@pytest.mark.parametrize("name", [*REAL, *FAMILIES])
def test_ids_equal_the_reference_from_a_folder_and_from_its_gguf(subjects, name, tmp_path):
    subject = subjects(name)
    assert_encodes(subject.folder, TEXTS, PARSE_SPECIAL, subject.ids)
    assert_encodes(subject.folder, TEXTS[:300], 0, subject.plain_ids)
    gguf = to_gguf(subject.folder, tmp_path / "vocab.gguf", subject.reference.get_vocab_size() + 7)
    for model in subject.folder, gguf:
        assert_encodes(model, TEXTS[:300], ADD_SPECIAL | PARSE_SPECIAL, lambda text: subject.ids(text, True))


@pytest.mark.parametrize("invert", [False, True])
@pytest.mark.parametrize("behavior", ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"])
def test_split_behaviors(subjects, behavior, invert, tmp_path):
    # The merges come from unsplit text, so a cut in the wrong place changes the ids.
    description = json.loads(subjects("nfd-digits").reference.to_str())
    for pattern in ["l", Regex(r"[\se]"), Regex(r"h*")]:
        reference = Tokenizer.from_str(json.dumps(description))
        reference.pre_tokenizer = byte_level(pre.Split(pattern, behavior, invert))["pre_tokenizer"]
        reference.save(str(tmp_path / "tokenizer.json"))
        assert_encodes(tmp_path, TEXTS[:150], PARSE_SPECIAL, Subject(tmp_path, reference).ids)


def without_nfc(gguf, path):
    data, key = gguf.read_bytes(), b"tokenizer.ggml.normalizer.nfc"
    (count,) = struct.unpack_from("<Q", data, 16)
    entry = struct.pack(f"<Q{len(key)}sI?", len(key), key, gguf_py.GGUFValueType.BOOL, False)
    path.write_bytes(data[:16] + struct.pack("<Q", count + 1) + entry + data[24:])
    return path


@pytest.mark.parametrize("name", VECTORS)
def test_ids_equal_the_ggml_test_files(name, tmp_path):
    gguf = SOURCE / "models" / f"ggml-vocab-{name}.gguf"
    texts = Path(f"{gguf}.inp").read_bytes().decode().removesuffix(SEPARATOR).split(SEPARATOR)
    lines = Path(f"{gguf}.out").read_text().splitlines()
    expected = {text: [int(word) for word in line.split()] for text, line in zip(texts, lines, strict=True)}
    assert len(expected) > 40
    if name == "qwen35":  # some of its ids are llama.cpp's own, which lack the NFC of Qwen's tokenizer.json
        gguf = without_nfc(gguf, tmp_path / "plain.gguf")
    for model in gguf, to_gguf(gguf, tmp_path / "again.gguf"):
        assert_encodes(model, texts, 0, expected.get)
    assert ask(gguf, [{"ids": expected[text], "flags": TEXT_START} for text in texts]) == texts
    assert json.loads(paceline("tokenize", "-m", gguf, stdin=texts[-1]).stdout) == expected[texts[-1]]


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_gguf_needs_only_its_standard_keys(subjects, name, tmp_path):
    subject = subjects(name)
    gguf = to_gguf(subject.folder, tmp_path / "vocab.gguf")
    gguf.write_bytes(gguf.read_bytes().replace(b"paceline.tokenizer.json", b"some.other.writers.keys"))
    texts = TEXTS[:300]
    if name == "mistral":  # GGUF cannot say that only the start of a text gets a space, unless it has one
        texts = [f"a{text}".replace(">", "") for text in texts]
    if name == "gemma3":  # its added token of two marks is written as an ordinary one
        texts = [text.replace("▁", "") for text in texts]
    assert_encodes(gguf, texts, ADD_SPECIAL | PARSE_SPECIAL, lambda text: subject.ids(text, True))


def written_as(subject, path, architecture, changes):
    """The subject's GGUF as another writer would have it: with only the standard keys, of which None removes one."""
    fields = gguf_py.GGUFReader(to_gguf(subject.folder, path.with_suffix(".ours"))).fields
    writer = gguf_py.GGUFWriter(path, architecture)
    for key, field in fields.items():
        value = changes.get(key.removeprefix("tokenizer.ggml."), field.contents())
        if key.startswith("tokenizer.") and value is not None:
            writer.add_key_value(key, value, field.types[0])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


@pytest.mark.parametrize(
    ("name", "architecture", "changes"),
    [
        ("llama3", "lfm2", {"pre": "lfm2", "add_bos_token": None}),
        ("tiktoken", "deepseek2", {"pre": "glm4", "add_bos_token": None}),
        ("granite4", "granitehybrid", {"pre": "dbrx", "add_bos_token": None}),
        ("gpt2", "granite", {"pre": "granite-docling"}),
        ("tekken", "nemotron_h", {"pre": "pixtral", "add_bos_token": None}),
        ("gpt-oss", "muse-glimmer", {"pre": "llama4"}),
        # The rest are Ollama's.
        ("gpt-oss", "gptoss", {"pre": "default"}),
        ("tekken", "mistral3", {"pre": "default"}),
        ("tekken", "nemotron_h_moe", {"pre": None}),
        ("llama3", "lfm2moe", {"pre": "default"}),
        ("tiktoken", "glm4moelite", {"pre": "default"}),
        ("gemma3", "gemma2", {"add_space_prefix": None}),
        ("gemma4", "gemma4", {"model": "llama", "pre": "gemma4", "scores": None, "add_bos_token": False}),
    ],
)
def test_other_writers_names_for_a_pipeline(subjects, name, architecture, changes, tmp_path):
    subject = subjects(name)
    gguf = written_as(subject, tmp_path / "theirs.gguf", architecture, changes)
    texts = [text.replace("▁", "") for text in TEXTS[:300]]
    assert_encodes(gguf, texts, ADD_SPECIAL | PARSE_SPECIAL, lambda text: subject.ids(text, True))


def test_a_default_pre_that_nothing_settles_is_refused(subjects, tmp_path):
    gguf = written_as(subjects("llama3"), tmp_path / "theirs.gguf", "llama", {"pre": "default"})
    assert 'tokenizer.ggml.pre is "default"' in paceline("tokenize", "-m", gguf, expect=1).stderr


@pytest.mark.parametrize(
    ("pattern", "name"),
    [
        (LLAMA3, "smaug-bpe"),
        (LLAMA3.replace("{1,3}", "{1,2}"), "paceline"),
        (LLAMA3.replace("|'ve", ""), "paceline"),
        (r"\p{Thai}|" + LLAMA3, "paceline"),
    ],
    ids=["same", "digits", "contraction", "script"],
)
def test_a_pipeline_is_named_only_after_one_that_splits_alike(subjects, pattern, name, tmp_path):
    reference = Tokenizer.from_str(subjects("granite4").reference.to_str())
    reference.pre_tokenizer = byte_level(pattern)["pre_tokenizer"]
    reference.save(str(tmp_path / "tokenizer.json"))
    assert gguf_py.GGUFReader(to_gguf(tmp_path, tmp_path / "v.gguf")).fields["tokenizer.ggml.pre"].contents() == name


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("phi-3", "<|user|>\nHi<|end|>\n<|assistant|>\n yes<|endoftext|>\nno"),
        ("gemma-4", '<|turn>model\n<|channel>thought\n\n<channel|> a<|"|></s><turn|>\n'),
        ("deepseek-llm", "<｜begin▁of▁sentence｜>User: 12345\n\n<｜end▁of▁sentence｜>"),
    ],
)
def test_a_chats_markers_and_bos_are_read_as_llama_cpp_reads_them(llama_cpp, name, text):
    gguf = SOURCE / "models" / f"ggml-vocab-{name}.gguf"
    result = run(llama_cpp / "llama-tokenize", "-m", gguf, "--stdin", "--ids", "--log-disable", stdin=text)
    assert ask(gguf, [{"text": text, "flags": ADD_SPECIAL | PARSE_SPECIAL}]) == [json.loads(result.stdout)]


def test_gemma_4s_reply_markers_are_control_tokens_though_its_file_types_them_as_added():
    text = "<|channel>"
    requests = [{"text": text, "flags": PARSE_SPECIAL, "user": user} for user in ([], [[0, len(text)]])]
    from_template, from_user = ask(SOURCE / "models" / "ggml-vocab-gemma-4.gguf", requests)
    assert len(from_template) == 1
    assert from_template[0] not in from_user


@pytest.mark.parametrize("name", [*REAL, *PUBLISHED])
def test_llama_cpp_tokenizes_a_written_gguf_as_the_reference_does(subjects, llama_cpp, name, tmp_path):
    subject = subjects(name)
    gguf = to_gguf(subject.folder, tmp_path / "vocab.gguf", subject.reference.get_vocab_size() + 7)
    text = "Hello world, it's 4444 résumé\n\n größe  нещо 你好 🦙 camelCaseID...\n\tthe ½ then there"
    text += "" if name == "mistral" else "<|im_end|> <think>the</s>pear"
    command = [llama_cpp / "llama-tokenize", "-m", gguf, "--stdin", "--ids"]
    if (
        name == "laguna"
        and b"pre-tokenizer type: 'laguna'" in subprocess.run(command, input=b"", capture_output=True).stderr
    ):
        pytest.skip("this llama.cpp is older than Laguna")
    result = run(*command, "--log-disable", stdin=text)
    assert json.loads(result.stdout) == subject.ids(text, True)


@pytest.mark.parametrize("name", [*REAL, *PUBLISHED])
def test_decoding_equals_the_reference(subjects, name):
    subject = subjects(name)
    sequences = [subject.ids(text) for text in TEXTS[:300]]
    if "byte_fallback" not in FAMILIES.get(name, {}):  # there the reference spoils whole runs of bytes for one bad one
        rng = random.Random(3)
        sequences += [rng.choices(range(400), k=12) for _ in range(300)]
    for flags in TEXT_START, TEXT_START | SHOW_CONTROL:
        expected = subject.reference.decode_batch(sequences, skip_special_tokens=not flags & SHOW_CONTROL)
        assert ask(subject.folder, [{"ids": ids, "flags": flags} for ids in sequences]) == expected


@pytest.mark.parametrize("name", ["real-gpt2", "real-smollm2", "qwen2", "mistral", "normalized-control", "nfkc-flags"])
def test_user_text_yields_no_control_token_and_changes_nothing_else(subjects, name):
    subject = subjects(name)
    control = [token for token in subject.reference.get_added_tokens_decoder().values() if token.special]
    spelling = control[-1].content
    before, after = f"{spelling}user\nre\u0301", f"s {spelling}"
    requests = [
        {
            "text": before + text + after,
            "flags": PARSE_SPECIAL,
            "user": [[len(before.encode()), len((before + text).encode())]],
        }
        for text in [f"＜{spelling[1:]}", f" {spelling} ", *TEXTS[:300]]
    ]
    control_ids = {subject.reference.token_to_id(token.content) for token in control}
    own = [token for token in subject.ids(before + after) if token in control_ids]
    assert len(own) == 2
    changed = 0
    for request, ids in zip(requests, ask(subject.folder, requests), strict=True):
        assert [token for token in ids if token in control_ids] == own
        whole = subject.ids(request["text"])
        if sum(token in control_ids for token in whole) == len(own):
            assert ids == whole
        else:
            changed += 1
    assert 0 < changed < len(requests)


def test_a_control_token_that_is_partly_the_users_stays_text(subjects):
    subject = subjects("qwen2")
    text = "<think>a<|im_end|>b"
    requests = [{"text": text, "flags": PARSE_SPECIAL, "user": [[at, at + 1]]} for at in range(len(text))]
    inside = range(text.index("<|"), text.index("b"))
    expected = [subject.plain_ids(text) if at in inside else subject.ids(text) for at in range(len(text))]
    assert ask(subject.folder, requests) == expected


def test_merges_never_reach_a_control_token(subjects, tmp_path):
    description = json.loads(subjects("llama2").reference.to_str())
    description["model"]["vocab"]["<s"] = description["model"]["vocab"].pop("<0xFF>")
    description["model"]["merges"][:0] = [["<", "s"], ["<s", ">"]]
    (tmp_path / "tokenizer.json").write_text(json.dumps(description))
    opening = CONTROL.index("<s>")
    assert opening in Subject(tmp_path, Tokenizer.from_str(json.dumps(description))).plain_ids("<s>")
    assert opening not in ask(tmp_path, [{"text": "<s>"}])[0]


@pytest.mark.parametrize("name", ["real-smollm2", "qwen2", "tekken", "llama2", "gemma3", "nfkc-flags", "nfkd-always"])
def test_a_budget_refuses_only_what_does_not_fit(subjects, name):
    subject = subjects(name)
    size = 140_000  # long enough to be estimated before it is encoded
    texts = ["".join(TEXTS * 3)[:size], " " * size + "[left]", "\x04" * size + "a", "e\u0301" * (size // 3)]
    texts += ["</think>" * (size // 8), "a" + "\u0307\u0323" * (size // 4), "THE" * (size // 3)]
    texts.append("the end")
    for text in texts:
        ids = subject.ids(text)
        budgets = [len(ids), max(len(ids) - 1, 1), max(len(ids) // 50, 1)]
        answers = ask(subject.folder, [{"text": text, "flags": PARSE_SPECIAL, "max_tokens": n} for n in budgets])
        for budget, answer in zip(budgets, answers, strict=True):
            if budget >= len(ids):
                assert answer == ids
            else:
                assert answer["status"] == CONTEXT_LENGTH
                assert budget < answer["at_least"] <= len(ids)


@pytest.mark.parametrize("name", ["real-gpt2", "real-smollm2", "llama2"])
def test_one_huge_word_is_refused_without_being_merged(subjects, name):
    # Merging it would count all of its tokens, which are 40,000 at the least.
    for answer in ask(subjects(name).folder, [{"text": c * 3_000_000, "max_tokens": 4096} for c in "a -"]):
        assert answer["status"] == CONTEXT_LENGTH
        assert 4096 < answer["at_least"] < 40_000


@pytest.mark.parametrize(
    ("path", "value", "words"),
    [
        ("normalizer", {"type": "Precompiled"}, 'normalizer "Precompiled"'),
        ("pre_tokenizer", {"type": "Sequence", "pretokenizers": [{"type": "Whitespace"}]}, '"Whitespace"'),
        ("pre_tokenizer.pretokenizers.0.pattern", {"Regex": r"[\p{L}&&[^a]]"}, '"&&"'),
        ("pre_tokenizer.pretokenizers.0.pattern", {"Regex": "(a"}, "pattern is invalid"),
        ("decoder", {"type": "WordPiece"}, 'decoder "WordPiece"'),
        ("post_processor", {"type": "RobertaProcessing"}, '"RobertaProcessing"'),
        ("model", {"type": "Unigram", "vocab": [["a", 0.0]]}, 'model "Unigram"'),
        ("model.end_of_word_suffix", "</w>", "end_of_word_suffix"),
        ("model.merges.0", ["no", "such"], "merge 0"),
        ("model.vocab.a", 2**31, "out of range"),
        ("model.vocab.a", 0, "two tokens have the id 0"),
        ("model.vocab.a", "x", "model.vocab is malformed"),
    ],
)
def test_what_is_unsupported_or_corrupt_is_refused_by_name(subjects, path, value, words, tmp_path):
    description = place = json.loads(subjects("qwen2").reference.to_str())
    *parents, last = [int(key) if key.isdigit() else key for key in path.split(".")]
    for key in parents:
        place = place[key]
    place[last] = value
    (tmp_path / "tokenizer.json").write_text(json.dumps(description))
    message = probe("tokenizer", tmp_path, expect=1).stderr
    assert re.fullmatch(rf".*tokenizer\.json: .*{re.escape(words)}.*\n", message)


def test_an_unknown_pre_is_refused_by_name(subjects, tmp_path):
    gguf = to_gguf(subjects("qwen2").folder, tmp_path / "vocab.gguf")
    gguf.write_bytes(gguf.read_bytes().replace(b"paceline.", b"somebody.").replace(b"qwen2", b"qwen9"))
    assert 'tokenizer.ggml.pre "qwen9"' in paceline("tokenize", "-m", gguf, expect=1).stderr


def test_the_command_prints_the_ids_of_its_exact_input(subjects, chat_model, tmp_path):
    text = "\ufeffone\0\r\n<|im_end|> two\n"
    assert json.loads(paceline("tokenize", "-m", chat_model, stdin=text).stdout) == subjects("real-smollm2").ids(text)
    subject = subjects("llama2")
    command = ["tokenize", "-m", to_gguf(subject.folder, tmp_path / "vocab.gguf")]
    assert paceline(*command).stdout == "[]\n"
    assert json.loads(paceline(*command, "--add-special", stdin=text).stdout) == subject.ids(text, True)
    assert json.loads(paceline(*command, "--no-parse-special", stdin=text).stdout) == subject.plain_ids(text)
    assert "UTF-8" in paceline(*command, stdin=b"caf\xe9", expect=1).stderr
