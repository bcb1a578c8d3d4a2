"""GBNF grammars, against an enumeration of each language and against llama.cpp, and through every way in."""

import itertools
import json
import random
import re

import pytest
import tiny_models
from harness import failure, paceline, probe
from model_tools import convert
from serving import CHAT, COMPLETIONS, HELLO, MESSAGES, RESPONSES, Server, llama_server
from tiny_models import END_OF_TEXT, END_THINK, IM_START, THINK, VOCAB_SIZE


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny_models.write_model(tmp_path_factory.mktemp("gbnf"))


@pytest.fixture(scope="module")
def server(model):
    with Server(model) as started:
        yield started


def ask(model, requests):
    return [json.loads(line) for line in probe("grammar", model, stdin=json.dumps(requests)).stdout.split("\n")[:-1]]


# ---- The language ----

LONGEST = 5
TEXTS = ["".join(letters) for n in range(LONGEST + 1) for letters in itertools.product("abc", repeat=n)]
LEAVES = {'"a"': "a", '"b"': "b", '"c"': "c", "[ab]": "ab", "[b-c]": "bc", '""': [""], '"ab"': ["ab"]}
REPEATS = {"*": (0, 6), "+": (1, 6), "?": (0, 1), "{2}": (2, 2), "{2,}": (2, 6), "{0,2}": (0, 2), "{0}": (0, 0)}
RULES = ["root", "x", "y"]


def joined(firsts, seconds):
    return {a + b for a in firsts for b in seconds if len(a + b) <= LONGEST}


def random_expression(rng, depth):
    """Returns GBNF, and a function from the rules' short texts to those of the expression."""
    kind = rng.choice(["leaf", "leaf", "rule"] if depth == 0 else ["leaf", "then", "then", "or", "repeat"])
    if kind == "leaf":
        leaf = rng.choice(list(LEAVES))
        return leaf, lambda rules: set(LEAVES[leaf])
    if kind == "rule":
        name = rng.choice(RULES)
        return name, lambda rules: rules[name]
    (a, texts_a), (b, texts_b) = random_expression(rng, depth - 1), random_expression(rng, depth - 1)
    if kind == "then":
        return f"{a} {b}", lambda rules: joined(texts_a(rules), texts_b(rules))
    if kind == "or":
        return f"({a} | {b})", lambda rules: texts_a(rules) | texts_b(rules)
    mark, (least, most) = rng.choice(list(REPEATS.items()))

    def repeated(rules):
        powers = itertools.accumulate([texts_a(rules)] * most, joined, initial={""})
        return set().union(*list(powers)[least:])

    return f"({a}){mark}", repeated


def random_grammar(rng):
    bodies = {name: random_expression(rng, 4) for name in RULES}
    known, found = None, {name: set() for name in RULES}
    while found != known:
        known, found = found, {name: texts(found) for name, (_, texts) in bodies.items()}
    return "\n".join(f"{name} ::= {source}" for name, (source, _) in bodies.items()), found["root"]


def test_random_grammars_allow_exactly_their_language(model):
    rng = random.Random(1)
    cases = [random_grammar(rng) for _ in range(600)]
    answers = ask(model, [{"gbnf": source, "texts": TEXTS} for source, _ in cases])
    compared = 0
    for (source, language), answer in zip(cases, answers, strict=True):
        if "error" in answer:
            assert "left recursion" in answer["error"] or ("never ends" in answer["error"] and not language), source
        else:
            assert set(itertools.compress(TEXTS, answer["accepts"])) == language, source
            compared += 1
    assert compared > 250


NOTATION = [
    (r'root ::= "\x41\u00e9\U0001F600\t\r\n\\\"\[\]\-"', ['Aé😀\t\r\n\\"[]-'], ["A"]),
    (r"root ::= [ぁ-ゟa\]-]+", ["ぁゟ", "a]-"], ["", "ア", "b"]),
    ("root ::= [d-fa-eb-cx]", list("acfx"), ["g"]),
    (r'root ::= [^\n"]* "."', ["é😀.", "."], ['".', "\n.", "<|im_start|>."]),
    ("root ::= .{2,3}", ["é\n", "😀ab"], ["é", "abcd"]),
    ('root ::= "#" # a comment "b"\n# another\n\n', ["#"], ["#b"]),
    ('\ufeffroot ::=\r\n "a" |\r\n "b" ( # why\r\n "c"\r\n | d-1 )\rd-1 ::= "d"', ["a", "bc", "bd"], ["b"]),
    ('root ::= | "a" { 2 , 3 }', ["", "aa", "aaa"], ["a", "aaaa"]),
    ('root ::= "ab"+?', ["", "abab"], ["abb"]),
    ('root ::= "a"\nroot ::= "b"', ["b"], ["a"]),
    ('root ::= ("(" root ")" | "x"?)*', ["", "(x())x"], ["(", ")("]),
    ("root ::= [0-9]{3000,5000}", ["1" * 3000, "1" * 5000], ["1" * 2999, "1" * 5001]),
    # As one automaton this has 2 to the 25th states.
    ('root ::= [ab]* "a" [ab]{24}', ["ba" + "b" * 24], ["a" + "b" * 25]),
    ("root ::= " + '("" | x?) ' * 60 + '\nx ::= "(" root ")"', ["", "()"], ["("]),
    ("root ::= r0\n" + "".join(f'r{i} ::= "a" r{i + 1} | "b"\n' for i in range(5000)) + 'r5000 ::= ""', ["aab"], ["a"]),
    ("root ::= <think> !</think>* </think> [0-9]", ["<think>a</th</think>1"], ["<think></think></think>1", "1"]),
    (f"root ::= <[{THINK}]> other+\nother ::= !<[{IM_START},{END_THINK}]>", ["<think>a"], ["<think><|im_start|>"]),
    ("root ::= <|im_start|> <[65-67,90]>", ["<|im_start|>B", "<|im_start|>Z"], ["B", "<|im_start|>D"]),
    ('root ::= "a" <|im_end|>', ["a"], [""]),
]


def test_the_notation(model):
    answers = ask(model, [{"gbnf": source, "texts": good + bad} for source, good, bad in NOTATION])
    for (source, good, bad), answer in zip(NOTATION, answers, strict=True):
        assert answer.get("accepts") == [True] * len(good) + [False] * len(bad), (source[:80], answer)


def test_masks_allow_just_the_tokens_that_may_follow(model):
    patterns = {
        'root ::= ("the" | [^ -~\\n] | " ")+ "."': r"(the|[^ -~\n]| )+\.",
        'root ::= .{1,9} "}"': r"(?s).{1,9}}",
    }
    answers = ask(model, [{"gbnf": source, "walks": 10, "audit": True} for source in patterns])
    for pattern, answer in zip(patterns.values(), answers, strict=True):
        ended = [walk for walk in answer["walks"] if walk is not None]
        assert ended and all(re.fullmatch(pattern, walk) for walk in ended)


FAULTS = [
    ('start ::= "a"', "there is no rule named 'root'"),
    ("# nothing", "there is no rule named 'root'"),
    ('root ::= "a"\n\nx ::= y', "line 3: the rule 'y' is not defined"),
    ('root ::= sum\r\nsum ::= sum "+" | "1"', "line 2: the rule 'sum' can start with itself (left recursion)"),
    ('root ::= gap x\ngap ::= " "*\nx ::= (root "b")?', "line 1: the rule 'root' can start with itself"),
    ('root ::= "a" root', "line 1: no text matches 'root'"),
    ('\nroot ::= "a\nb ::= c', "line 2: a string is never closed"),
    ("root ::= [a-", "line 1: a character class is never closed"),
    ('root ::= ("a"\n\n', "line 1: a parenthesis is never closed"),
    ('root ::= "a")', "line 1: expected a string, a class, a name or the end of the rule at ')'"),
    ('root ::= * "a"', "at '* \"a\"'"),
    ('root = "a"', "line 1: expected '::=' at '= \"a\"'"),
    ('root ::=\u00a0"a"', "at a no-break space"),
    ('root ::= "a"\n | "b"', "line 2: a line starts with '|'"),
    (r"root ::= [\d]", "after the backslash at 'd]'"),
    (r'root ::= "\u12"', "expected a hexadecimal digit"),
    (r'root ::= "\U00110000"', "past the last character"),
    (r'root ::= "\ud83d"', "surrogate"),
    ("root ::= []", "a character class is empty"),
    ("root ::= [z-a]", "a range of characters runs backwards"),
    ('root ::= "a"{3,2}', "a repeat's bounds run backwards"),
    ('root ::= "a"{,2}', "expected a number"),
    ('root ::= "a"{99999999999999999999}', "a number is over"),
    (f"root ::= <[{VOCAB_SIZE}]>", f"there is no token {VOCAB_SIZE}"),
    ("root ::= <nothing>", "<nothing> is not one token of this model"),
    ("root ::= !<think>", "must be repeated with * or +"),
    ("root ::= " + "(" * 100000, "nest more than 200 deep"),
    ('root ::= "a"' + "*" * 100000, "nest more than 200 deep"),
    ("root ::= " + ". " * 1000000, "it is too large to enforce"),
]


def test_a_fault_is_named_with_its_line(model):
    for (source, wanted), answer in zip(FAULTS, ask(model, [{"gbnf": source} for source, _ in FAULTS]), strict=True):
        assert answer["error"].startswith("grammar: ") and wanted in answer["error"], source[:80]


# No literal here holds a token of several characters, where forced text would be cut otherwise than llama.cpp cuts it.
COMPARED = [
    'root ::= sum "=" [0-9]{1,3}\nsum ::= term ([-+] term)*\nterm ::= [0-9]+ | "(" sum ")"',
    'root ::= ("- " item){2,4} # a list\nitem ::= [A-Z] [a-z ]{0,5} "\\n"',
    'root ::= "[" (root ("," gap root)*)? "]" | "\\"" [^"\\x00-\\x1F\\x7F-\\U0010FFFF]{0,4} "\\""\ngap ::= | " "',
    'root ::= (\n  "YES" | "NO" |\n  [\\u03b1-\\u03c9]{2} # Greek\n) ("!" | "?"){1,2}',
]


def test_llama_cpp_chooses_the_same_tokens(model, llama_cpp, tmp_path):
    file = convert(model, tmp_path / "model.gguf", "--quant", "f32")
    rng, replies = random.Random(2), set()
    with Server(file) as ours, llama_server(llama_cpp, file) as theirs:
        for source, _ in itertools.product(COMPARED, range(8)):
            # The biases outweigh the rounding by which the two differ, and the penalty keeps the reply moving.
            # Bytes that can start an overlong or too large character are banned, since llama.cpp lets those through.
            biases = [[token, False if 0xE0 <= token < 256 else rng.uniform(0, 60)] for token in range(VOCAB_SIZE)]
            biases[END_OF_TEXT][1] = False
            body = {"prompt": [0xC0], "grammar": source, "logit_bias": biases, "temperature": 0, "n_predict": 30}
            body |= {"frequency_penalty": 2, "repeat_last_n": 64}
            reply = ours.ask("/completion", **body)
            assert reply["content"] == theirs(**body)["content"], source
            replies.add(reply["content"])
    assert len(replies) > 20


# ---- The ways in ----

CODE, CODE_PATTERN = 'root ::= "ID-" [0-9]{4} ("x" | "é")', r"ID-\d{4}[xé]"
SCHEMA = {"const": True}


def test_every_route_takes_a_grammar(server):
    texts = [
        server.ask(CHAT, messages=HELLO, grammar=CODE)["choices"][0]["message"]["content"],
        *(choice["text"] for choice in server.ask(COMPLETIONS, prompt="a", grammar=CODE, n=2)["choices"]),
        server.ask("/completion", prompt="a", grammar=CODE)["content"],
        server.ask(MESSAGES, messages=HELLO, grammar=CODE, max_tokens=20)["content"][0]["text"],
        server.ask(RESPONSES, input="a", grammar=CODE)["output"][0]["content"][0]["text"],
    ]
    assert all(re.fullmatch(CODE_PATTERN, text) for text in texts), texts


def test_a_grammar_that_allows_the_reply_leaves_it_alone(server):
    letters = [[token, 30] for token in [*range(ord("a"), ord("z") + 1), *range(256, 268)]]
    body = {"prompt": "a", "seed": 3, "temperature": 1, "n_predict": 40, "return_tokens": True, "logit_bias": letters}
    free = server.ask("/completion", **body)["tokens"]
    assert len(set(free)) > 10
    for source in ["", "root ::= [a-z ]*", "root ::= .+", "root ::= [a-z ] root?"]:
        assert server.ask("/completion", grammar=source, **body)["tokens"] == free


def test_in_a_chat_the_grammar_holds_for_the_content_after_the_reasoning(tmp_path):
    template = tiny_models.CHAT_TEMPLATE + "{% if add_generation_prompt %}{{ '<think>\\n' }}{% endif %}"
    with Server(tiny_models.write_model(tmp_path, chat_template=template)) as thinking:
        reply = thinking.ask(CHAT, messages=HELLO, grammar=CODE, reasoning_budget=6, logit_bias={"97": 50})
    message = reply["choices"][0]["message"]
    assert message["reasoning_content"] == "aaaaaa" and re.fullmatch(CODE_PATTERN, message["content"])


def test_refusals(server):
    for schema in [{"json_schema": SCHEMA}, {"response_format": {"type": "json_object"}}]:
        assert server.send(CHAT, {"messages": HELLO, "grammar": CODE} | schema).refusal(400)["param"] == "grammar"
    lazy = server.send("/completion", {"prompt": "a", "grammar": CODE, "grammar_lazy": True})
    assert lazy.refusal(400)["param"] == "grammar_lazy"
    broken = server.send("/completion", {"prompt": "a", "grammar": "root ::= x", "stream": True})
    assert "grammar: line 1: the rule 'x' is not defined" in broken.refusal(400)["message"]
    assert server.ask("/completion", prompt="a", grammar="", json_schema=SCHEMA)["content"].strip() == "true"


def test_the_servers_grammar_is_a_default(model, tmp_path):
    (tmp_path / "code.gbnf").write_text(CODE)
    with Server(model, "--grammar-file", tmp_path / "code.gbnf") as server:
        for absent in [{}, {"grammar": ""}]:
            assert re.fullmatch(CODE_PATTERN, server.ask("/completion", prompt="a", **absent)["content"])
        assert server.ask("/completion", prompt="a", grammar='root ::= "b"')["content"] == "b"
        assert server.ask("/completion", prompt="a", json_schema=SCHEMA)["content"].strip() == "true"
    log = paceline("serve", "-m", model, "--port", 0, "--grammar", "root ::= x", expect=1).stderr
    assert "grammar: line 1: the rule 'x' is not defined" in log and "ready" not in log


def test_run_takes_a_grammar(model, tmp_path):
    command, file = ["run", "-m", model, "-t", 1, "-s", 1, "Hello"], tmp_path / "code.gbnf"
    answer = paceline(*command, "--grammar", CODE).stdout
    assert re.fullmatch(CODE_PATTERN, answer.strip())
    file.write_text(f"# A code.\r\n{CODE}\r\n", encoding="utf-8-sig")
    assert paceline(*command, "--grammar-file", file).stdout == answer
    assert "not both" in failure(*command, "--grammar", CODE, "-j", "{}", expect=2)
    file.write_text("")
    assert "is empty" in failure(*command, "--grammar-file", file, expect=2)
