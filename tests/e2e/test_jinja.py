"""The template language against jinja2 as transformers sets it up: the same text, or an error on both sides."""

import itertools
import random
import struct
import sys
import unicodedata
from pathlib import Path

import pytest
from template_oracle import ours, theirs

VARIABLES = {
    "s": "  Größe <5 & 'x' 日本語\U0001f600\n",
    "words": ["pear", "Apple", "fig", "apple", "Éclair"],
    "numbers": [3, 1, 2.5, -4, 0],
    "d": {"b": 1, "a": [True, None, 0.1], "C": {"x": 'é"\\\n\x7f\x01'}, "items": "key", "empty": {}},
    "people": [
        {"name": "Zoë", "age": 30, "home": {"city": "Oslo"}},
        {"name": "al", "age": 25, "home": {"city": "oslo"}, "pet": None},
        {"name": "Bo", "age": 30, "home": {"city": "Bern"}, "pet": "cat"},
    ],
    "tree": [{"n": 1, "kids": [{"n": 2, "kids": [{"n": 3}]}, {"n": 4}]}, {"n": 5}],
}


def differences(templates, variables=VARIABLES):
    results = ours([{"template": template, "variables": variables} for template in templates])
    pairs = [(template, got, theirs(template, variables)) for template, got in zip(templates, results, strict=True)]
    assert any("text" in got for _, got, _ in pairs)
    return [pair for pair in pairs if pair[1].get("text") != pair[2].get("text")]


def read_snippets():
    """One template a line, under `## heading` lines. A pilcrow stands for a newline."""
    sections = (Path(__file__).parent / "templates" / "snippets.txt").read_text().split("## ")[1:]
    lines = [section.strip().split("\n") for section in sections]
    return {heading: [line.replace("¶", "\n") for line in rest] for heading, *rest in lines}


SNIPPETS = read_snippets()
ERRORS = SNIPPETS.pop("errors")


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
@pytest.mark.parametrize("section", SNIPPETS)
def test_snippets(section):
    assert [snippet for snippet in SNIPPETS[section] if "error" in theirs(snippet, VARIABLES)] == []
    assert differences(SNIPPETS[section]) == []


def test_errors():
    assert [snippet for snippet in ERRORS if "text" in theirs(snippet, VARIABLES)] == []
    results = ours([{"template": snippet, "variables": VARIABLES} for snippet in ERRORS])
    assert [snippet for snippet, got in zip(ERRORS, results, strict=True) if "text" in got] == []


def test_whitespace_control():
    rng = random.Random(1)
    gaps = ["", "", " ", "\n", "\n\n", "\t ", "\r\n", "\r", "\u00a0", "x", " y "]
    tags = ["{%< set a = 1 >%}", "{#< note >#}", "{{< 1 }}", "{{< 2 -}}", "{%< raw %}_{{_{%< endraw >%}"]

    def fill(char):
        return (
            rng.choice(["", "", "-", "+"]) if char in "<>" else "".join(rng.choices(gaps, k=2)) if char == "_" else char
        )

    assert differences(["".join(map(fill, "_{}_{}_{}_".format(*rng.choices(tags, k=3)))) for _ in range(400)]) == []


OPERANDS = ["missing", "none", "true", "0", "-7", "2", "2.5", "''", "'ab'", "[]", "[2, 'ab']", "(2,)", "{'ab': 2}"]


def test_every_operator_on_every_type():
    operators = ["+", "-", "*", "/", "//", "%", "~", "==", "<", ">=", "in", "and", "or"]
    forms = [f"a {operator} b" for operator in operators] + ["a[b]", "a[b:]"]
    # Each form is compiled once: the operands are picked at run time.
    choose = "{% set all = [" + ", ".join(OPERANDS) + "] %}{% set a, b = all[i], all[j] %}"
    templates = [choose + "{{ " + form + " }}" for form in forms]
    pairs = itertools.product(range(len(OPERANDS)), repeat=2)
    jobs = [{"template": t, "variables": {"i": i, "j": j}} for i, j in pairs for t in templates]
    results = zip(jobs, ours(jobs), strict=True)
    assert [(job, got) for job, got in results if got.get("text") != theirs(**job).get("text")] == []


def test_every_filter_and_test_on_every_type():
    filters = """abs capitalize default('x',true) dictsort e first float indent int items|list join(1) last length list
        lower map('string')|list max reverse|list round select|list sort string sum title tojson trim unique|list"""
    tests = "boolean callable defined even false float integer iterable lower mapping none number sequence string true"
    forms = [f"|{name}" for name in filters.split()] + [f" is {name}" for name in tests.split()]
    operands = ", ".join([*OPERANDS, "d.keys()", "words|select", "namespace(a=1)"])
    jobs = [
        {"template": "{{ [" + operands + "][i]" + form + " }}", "variables": VARIABLES | {"i": i}}
        for form in forms
        for i in range(len(OPERANDS) + 3)
    ]
    results = [(job, got, theirs(**job)) for job, got in zip(jobs, ours(jobs), strict=True)]
    # Python prints a generator with its address.
    comparable = [result for result in results if "generator" not in result[2].get("text", "").lower()]
    assert [(job, a, b) for job, a, b in comparable if a.get("text") != b.get("text")] == []


def test_slices():
    template = """{% set bounds = [none, -9, -5, -2, -1, 0, 1, 3, 5, 9] %}
        {% for a in bounds %}{% for b in bounds %}{% for c in [none, 1, 2, -1, -3, 99] %}
        {{ 'aé日😀z'[a:b:c] }} {{ numbers[a:b:c] }} {{ ''[a:b:c] }}{% endfor %}{% endfor %}{% endfor %}"""
    assert differences([template]) == []


def test_floats_print_as_in_python():
    rng = random.Random(2)
    anything = [struct.unpack("d", rng.randbytes(8))[0] for _ in range(1000)]
    everyday = [round(rng.uniform(-1, 1), rng.randrange(1, 18)) * 10 ** rng.randrange(-7, 19) for _ in range(1000)]
    edges = [2.0**power for power in range(-1074, 1024)]
    floats = [x for x in anything + everyday + edges if x - x == 0]
    assert differences(["{{ x }}{{ x | tojson }}"], {"x": floats}) == []


@pytest.mark.parametrize(
    "expression", ["c.upper()", "c.lower()", "c.casefold()", "[c]", "c | tojson(ensure_ascii=true)", "c.strip()"]
)
def test_unicode(expression):
    """Keeps to characters that Unicode 3.2 had, since the two sides' versions of it may differ."""
    codes = itertools.chain(range(0x3400), range(0xFB00, 0x10500), range(0x1D100, 0x1D200), [sys.maxunicode])
    chars = [chr(code) for code in codes if unicodedata.ucd_3_2_0.category(chr(code)) != "Cn"]
    template = "{% for c in chars %}{{ " + expression + " }}\0\0{% endfor %}"
    [got] = ours([{"template": template, "variables": {"chars": chars}}])
    assert got["text"].split("\0\0") == theirs(template, {"chars": chars})["text"].split("\0\0")
