"""Schemas as grammars, against jsonschema, Python's own parsers and the JSON Schema Test Suite."""

import datetime
import ipaddress
import itertools
import json
import random
import re
from collections import Counter
from decimal import Decimal

import pytest
import tokenizer_families
from harness import ROOT, probe
from jsonschema import Draft202012Validator as Validator
from random_instances import random_case
from random_schemas import UNWRITABLE, random_schemas
from tiny_models import write_tokenizer


def ask(tokenizer, requests):
    return [
        json.loads(line) for line in probe("grammar", tokenizer, stdin=json.dumps(requests)).stdout.split("\n")[:-1]
    ]


@pytest.fixture(scope="module")
def bytes_only(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bytes")
    write_tokenizer(folder)
    return folder


def layout(value):
    return json.dumps(value, ensure_ascii=False)


def accepted(tokenizer, schema, texts, **options):
    [answer] = ask(tokenizer, [{"schema": schema, "texts": texts, **options}])
    return [text for text, verdict in zip(texts, answer["accepts"], strict=True) if verdict]


def spellings(value):
    """The value in each order of keys."""
    if isinstance(value, dict):
        for keys in itertools.islice(itertools.permutations(value), 120):
            yield from (
                dict(zip(keys, each, strict=True)) for each in itertools.product(*(spellings(value[k]) for k in keys))
            )
    elif isinstance(value, list):
        yield from map(list, itertools.product(*map(spellings, value)))
    else:
        yield value


def test_the_json_schema_test_suite(bytes_only, test_data):
    groups = [
        group for path in sorted((test_data / "json-schema").glob("*.json")) for group in json.loads(path.read_text())
    ]
    forms = [[[layout(each) for each in spellings(case["data"])] for case in group["tests"]] for group in groups]
    requests = [{"schema": g["schema"], "texts": sum(texts, [])} for g, texts in zip(groups, forms, strict=True)]
    counts: Counter[str] = Counter()
    for group, texts, answer in zip(groups, forms, ask(bytes_only, requests), strict=True):
        if "error" in answer:
            impossible = "no value" in answer["error"]
            assert not (impossible and any(case["valid"] for case in group["tests"])), group["description"]
            counts["impossible schemas" if impossible else "refused schemas"] += 1
            continue
        counts["schemas"] += 1
        verdicts = iter(answer["accepts"])
        for case, each in zip(group["tests"], texts, strict=True):
            found = list(itertools.islice(verdicts, len(each)))
            assert case["valid"] or not any(found), (group["description"], case["description"])
            counts[
                "invalid" if not case["valid"] else "valid" if found[0] else "respelled" if any(found) else "left out"
            ] += 1
    assert counts == {
        **{"schemas": 143, "impossible schemas": 9, "refused schemas": 22},
        **{"invalid": 233, "valid": 268, "respelled": 3, "left out": 3},
    }


def check_walks(schemas, answers):
    """Returns how many replies were checked."""
    checked = 0
    for schema, answer in zip(schemas, answers, strict=True):
        assert "walks" in answer or re.search(UNWRITABLE, answer["error"]), (schema, answer)
        for text in filter(None, answer.get("walks", [])):
            assert Validator(schema, format_checker=Validator.FORMAT_CHECKER).is_valid(json.loads(text)), (schema, text)
            checked += 1
    return checked


def test_random_replies_under_random_schemas_are_valid(bytes_only):
    schemas = random_schemas(1, 500)
    assert check_walks(schemas, ask(bytes_only, [{"schema": schema, "walks": 6} for schema in schemas])) > 2000


@pytest.mark.parametrize("family", ["qwen2", "llama2"])
def test_masks_hold_exactly_the_tokens_that_may_follow(family, tmp_path):
    tokenizer_families.train(tmp_path, **tokenizer_families.FAMILIES[family])
    schemas = random_schemas(2, 40)
    assert check_walks(schemas, ask(tmp_path, [{"schema": s, "walks": 1, "audit": True} for s in schemas])) > 20


@pytest.mark.parametrize(
    "pattern",
    [
        *("a", "^a|b$", "^(ab|a)*c?$", "^[^a-b]{2,3}$", r"^\d\D\w\W?$", r"a{2}|\s", "^a*?^b", "(^|c)a(b|$)"),
        *("^(?!a)(?!.*--).+$", "^(?=.{2,3}$)(?=.*b)[a-c]*", r"^[\d-]+$", r"^[é-\u00ff\x61]+$", r"^(?P<x>a|é){1,3}\-"),
    ],
)
def test_patterns_agree_with_python(bytes_only, pattern):
    texts = ["".join(each) for n in range(5) for each in itertools.product("abc1 é-", repeat=n)]
    wanted = [layout(text) for text in texts if re.search(pattern, text, re.ASCII) and 1 <= len(text) <= 3]
    schema = {"pattern": pattern, "minLength": 1, "maxLength": 3}
    assert wanted and accepted(bytes_only, schema, [layout(text) for text in texts]) == wanted


def test_number_keywords_agree_with_decimal_arithmetic(bytes_only):
    rng = random.Random(3)
    texts = sorted({f"{n / 10**places:.{places}f}" for n in range(-1300, 1300) for places in range(4)})
    for _ in range(8):
        low, high = sorted(Decimal(rng.choice(texts)) for _ in range(2))
        step = Decimal(rng.choice(["0.001", "0.01", "0.25", "3"]))
        for strict in (False, True):
            names = ("exclusiveMinimum", "exclusiveMaximum") if strict else ("minimum", "maximum")
            schema = {names[0]: float(low), names[1]: float(high), "multipleOf": float(step)}
            inside = [t for t in texts if low <= Decimal(t) <= high and Decimal(t) % step == 0]
            wanted = [t for t in inside if not (strict and Decimal(t) in (low, high))]
            assert accepted(bytes_only, schema, texts) == wanted, schema


def notations(text):
    """The number as it is, and in scientific notation as Python and C print it."""
    value = Decimal(text)
    return [text, f"{value.normalize():e}", f"{float(value):.3E}"] if value else [text, "-" + text, "0.0e+00"]


@pytest.mark.parametrize("kind", ["number", "integer"])
def test_bounds_and_constants_hold_in_every_notation(bytes_only, kind):
    rng = random.Random(4)
    values = [f"{Decimal(n).scaleb(power):f}" for n in range(-130, 130) for power in (-12, -2, -1, 0, 1, 11)]
    texts = sorted({each for text in values for each in notations(text)})
    fitting = [t for t in texts if kind == "number" or Decimal(t) % 1 == 0]
    for _ in range(8):
        low, high = sorted(Decimal(rng.choice(values + ["0"] * 200)) for _ in range(2))
        listed = {Decimal(text) for text in rng.sample(fitting, 5)}
        for schema, wanted in [
            (
                {"minimum": float(low), "exclusiveMaximum": float(high)},
                [t for t in fitting if low <= Decimal(t) < high],
            ),
            (
                {"exclusiveMinimum": float(low), "maximum": float(high)},
                [t for t in fitting if low < Decimal(t) <= high],
            ),
            ({"enum": list(map(float, listed))}, [t for t in fitting if Decimal(t) in listed]),
        ]:
            got = accepted(bytes_only, schema | {"type": [kind, "null"]}, texts)
            assert set(got) <= set(wanted), schema
            # An integer's decimals must be zeros, whatever its exponent.
            assert all(kind == "integer" and re.search(r"\.0*[1-9]", t) for t in set(wanted) - set(got)), schema


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        (
            {},
            ["-" + "1" * 40, "0." + "1" * 39, "1." + "1" * 37 + "e-10"],
            ["1" * 41, "1." + "1" * 40, "1" * 39 + "e10"],
        ),
        ({}, ["-0", "15e-1", "1.7976931348623157e308", "5e-324"], ["1.8e308", "1e-325", "1e", "+1"]),
        ({"type": "integer"}, ["1" * 40, "1.0", "1e3", "1.0E+3", "-0"], ["1.5", "4.5e1", "1e-1", "1" * 41]),
        ({"minimum": 0.1}, ["0.10000000000000001", "0.30000000000000004"], ["0.09999999999999999"]),
        ({"exclusiveMinimum": 1}, ["1.0000000000000002"], ["1.00000000000000001", "1e0"]),
        ({"exclusiveMinimum": 2**60}, [str(2**60 + 1)], [str(2**60), f"{2**60}.5"]),
        ({"const": 1e300}, ["1e300", "1.0E+300"], ["1e30"]),
        ({"not": {"type": "integer"}}, ["1.5"], ["1.0", "1e3", "1.00000000000000001"]),
    ],
)
def test_numbers_keep_their_digits_and_stay_valid_as_doubles(bytes_only, schema, good, bad):
    assert accepted(bytes_only, schema, good + bad) == good


def test_escapes_stand_for_their_characters(bytes_only):
    schema = {"properties": {"é/<": {"enum": ["a/😀"]}, "b": {"pattern": r"^A\U0001F600$"}}}
    good = [r'{"\u00e9\/\u003C": "a\/\ud83d\ude00"}', '{"é/<": "a/😀", "b": "A😀"}', r'{"b": "\u0041\ud83d\ude00"}']
    bad = ['{"b": "A😁"}', '{"b": "AU0001F600"}', r'{"é/<": "a/😀", "\u00e9/<": "a/😀"}']
    assert accepted(bytes_only, schema, good + bad) == good


def unique(items, **more):
    return {"type": "array", "items": items, "uniqueItems": True, **more}


SCALARS = {"type": ["string", "number", "boolean", "null"]}


def test_unique_items_are_compared_by_value(bytes_only):
    items = ["1", "1.0", "10", "1.5", "1.50", "1.05", "0", "0.00", "true", "false", "null"]
    items += ['"1"', '""', r'"\u0000"', '"a"', r'"\u0061"', '"ab"', '"😀"', r'"\ud83d\ude00"']
    texts = ["[" + ", ".join(each) + "]" for n in range(4) for each in itertools.product(items, repeat=n)]
    valid = Validator(unique(SCALARS)).is_valid
    assert accepted(bytes_only, unique(SCALARS), texts) == [text for text in texts if valid(json.loads(text))]
    assert accepted(bytes_only, unique(SCALARS), ["[0, -0]", "[1e1, 10]", "[1.5, 1.50000000000000001]"]) == []
    texts = ["[True, None, 'a']", "[True, true]", "['a', \"a\"]"]
    assert accepted(bytes_only, unique(SCALARS), texts, python=True) == texts[:1]
    texts = [text.replace("~", "<|im_start|>") for text in ("[~a~,~ab~]", "[~a~,~a~]")]
    assert accepted(bytes_only, unique(SCALARS), texts, raw_quote="<|im_start|>") == texts[:1]


FEW_VALUES = [
    ({"enum": ["a", "ab", "é", "ê", 1, 1.0, 1.5, 10, None, True]}, 9),
    ({"type": "integer", "minimum": -2, "maximum": 11}, 14),
    ({"type": "string", "pattern": "^[a😀]+$", "maxLength": 2}, 6),
    ({"anyOf": [{"enum": ["a", "b"]}, {"enum": ["b", "c"]}, {"type": "boolean"}]}, 5),
    ({"type": "number", "multipleOf": 0.25, "minimum": 0, "maximum": 1}, 5),
]


def test_a_unique_list_can_use_up_its_values_but_is_never_stuck(tmp_path):
    tokenizer_families.train(tmp_path, **tokenizer_families.FAMILIES["qwen2"])
    schemas = [unique(items, minItems=least) for items, count in FEW_VALUES for least in (count - 1, count)]
    schemas += [unique({"type": "string", "maxLength": 1}, minItems=9), unique(SCALARS, minItems=3, maxItems=4)]
    assert check_walks(schemas, ask(tmp_path, [{"schema": s, "walks": 3, "audit": True} for s in schemas])) > 25
    answers = ask(tmp_path, [{"schema": unique(items, minItems=count + 1)} for items, count in FEW_VALUES])
    assert all("no value that satisfies it" in answer["error"] for answer in answers)


def test_a_token_that_spans_items_cannot_repeat_one(gpt2_model):
    """GPT-2 has tokens such as `","` and `",` that end one item and start the next."""
    schemas = [
        unique({"enum": ["", ",", "."]}, minItems=3),
        unique({"type": "string", "pattern": "^[.,]?$"}, minItems=3),
    ]
    assert check_walks(schemas, ask(gpt2_model, [{"schema": s, "walks": 2, "audit": True} for s in schemas])) == 4


def test_a_long_unique_list_remembers_its_first_item(gpt2_model):
    items = [f"Item number {n * 7919}, at some length" for n in range(300)]
    request = {"schema": unique({"type": "string"}), "follow": layout(items)}
    assert "steps" in ask(gpt2_model, [request])[0]
    repeated = json.dumps([request | {"follow": layout(items + items[:1])}])
    assert "own tokens were refused" in probe("grammar", gpt2_model, stdin=repeated, expect=1).stderr


def test_valid_instances_are_accepted_in_any_layout_and_order(bytes_only):
    rng = random.Random(5)
    cases = [random_case(rng) for _ in range(200)]
    for lenient in (False, True):
        requests = []
        for schema, make in cases:
            texts = [make(lenient) for _ in range(5)]
            assert all(Validator(schema).is_valid(json.loads(text)) for text in texts), (schema, texts)
            requests.append({"schema": schema, "texts": texts, "lenient": lenient, "walks": 2})
        answers = ask(bytes_only, requests)
        for request, answer in zip(requests, answers, strict=True):
            assert all(answer["accepts"]), (request, answer)
        assert check_walks([schema for schema, _ in cases], answers) > 200


def test_forcing_never_bans_the_tokens_of_a_valid_reply(gpt2_model):
    """The probe fails if it is refused a token of the text. Values that start alike make runs end inside words."""
    rng = random.Random(6)
    requests = [{"schema": schema, "follow": make(False)} for schema, make in (random_case(rng) for _ in range(40))]
    words = sorted(set(re.findall("[a-z]{5,}", (ROOT / "docs/schemas.md").read_text())))
    requests += [
        {"schema": {"enum": [word, word[:cut] + "q"]}, "follow": layout(word)} for word in words for cut in (3, 4)
    ]
    assert sum(step is not None for answer in ask(gpt2_model, requests) for step in answer["steps"]) > len(requests)


def test_only_json_is_written(bytes_only):
    good = [
        '{"a": [1, 2], "b": {}}',
        '{"a":1}',
        "[ ]",
        "{\n}",
        "[\r\n\t1 ,2\n]",
        '"\\u00e9\\ud83d\\ude00\\/\\n"',
        '"\x7f"',
    ]
    bad = [" 1", "1\n", "01", "1.", "- 1", '"\n"', '"\\x"', "[1 2]", "[\f]", "True", "'a'", "{a: 1}"]
    bad += ['"\\ud83d"', '"\\ude00"', '"\\ud83d\\u0041"', "[1, ]", "[,]", '{"a": 1, }', "{,}", "1e400"]
    assert accepted(bytes_only, True, good + bad) == good


@pytest.mark.parametrize("form", ["{_}", "[_]", '{_"a":1}', '{"a"_:1}', '{"a":_1}', '{"a":1_}', "[1_,2]", "[1,_[]]"])
def test_whitespace_is_bounded_at_every_place(bytes_only, form):
    good = [form.replace("_", gap) for gap in ("\n\n" + " " * 64, "\t\r\n" * 2 + " " * 62)]
    bad = [form.replace("_", gap) for gap in ("\n\n\n", "\r\r\n\r", " " * 65, "\t\n" + " " * 64)]
    assert accepted(bytes_only, True, good + bad) == good


def test_only_required_keys_keep_their_order(bytes_only):
    schema = {"properties": {key: {} for key in "abcd"}, "required": ["d", "b"]}
    orders = [keys for n in range(5) for keys in itertools.product("abcde", repeat=n)]
    texts = {"{" + ",".join(f'"{key}":0' for key in keys) + "}": keys for keys in orders}
    valid = [t for t, keys in texts.items() if len(set(keys)) == len(keys) and {"b", "d"} <= set(keys) <= set("abcd")]
    assert accepted(bytes_only, schema, list(texts), lenient=True) == valid
    assert accepted(bytes_only, schema, list(texts)) == [t for t in valid if t.index("b") < t.index("d")]


def test_max_properties_counts_every_key(bytes_only):
    schema = {"properties": {"a": {}, "b": {}}, "required": ["b"], "additionalProperties": True, "maxProperties": 2}
    texts = [layout(dict.fromkeys(keys, 0)) for keys in ("xb", "ba", "b", "axb", "bxy", "ax")]
    assert accepted(bytes_only, schema, texts) == texts[:3]


NESTED = {
    "properties": {"it's": {"type": "string", "maxLength": 4}, "on": {"const": True}, "more": {"type": "object"}},
    "required": ["on"],
}


def test_python_spellings(bytes_only):
    good = [
        repr({"on": True, "it's": "'\"\\\n", "more": {"a": [None, False, "\t"]}}),
        r"""{"on":true,'it\'s':'\u00e9'}""",
    ]
    bad = ["{'on': False}", "{'on\": True}", "{'on': True, \"it's\": 'a'b'}", r"{'on': True, 'more': {'\/': 1}}"]
    assert accepted(bytes_only, NESTED, good + bad, python=True) == good
    words = [word + "</p>" for word in ("False", "false", "None", "null", "True", "true")]
    assert accepted(bytes_only, {"enum": [False, None]}, words, python=True, terminator="</p>") == words[:4]
    assert (
        accepted(bytes_only, {"type": "boolean", "not": {"const": False}}, words, python=True, terminator="</p>")
        == words[4:]
    )


@pytest.mark.parametrize("marker", ['<|"|>', "<|im_start|>"])
def test_strings_between_raw_markers(bytes_only, marker):
    good = ["{on:true,it's:~\"\\\n<~}", "{~on~: true, more:{a.b:[None,null,~~],~c d~:1}}"]
    bad = ['{"on":true}', "{on:True}", "{on:true,it's:~12345~}", "{on:true,it's:~a~b~}", "{on:true,more:{c<d:1}}"]
    texts = [text.replace("~", marker) for text in good + bad]
    assert accepted(bytes_only, NESTED, texts, raw_quote=marker) == texts[: len(good)]
    assert accepted(bytes_only, {"$ref": "#"}, texts, raw_quote=marker, lenient=True) == [*texts[:2], texts[4]]


def parses(parse, text):
    try:
        parse(text)
    except ValueError:
        return False
    return True


def test_formats_agree_with_python(bytes_only):
    days = [f"{y:04}-{m:02}-{d:02}" for y in (0, 4, 1900, 2000, 2023, 2024) for m in range(14) for d in range(33)]
    hosts = [":".join(each) for n in range(2, 11) for each in itertools.product(["", "a1"], repeat=n)]
    octets = [f"1.2.3.{last}" for last in ["", "00", "01", *range(300)]]
    for name, parse, texts in [
        ("date", datetime.date.fromisoformat, days),
        ("ipv6", ipaddress.IPv6Address, hosts),
        ("ipv4", ipaddress.IPv4Address, octets),
    ]:
        wanted = [layout(text) for text in texts if parses(parse, text)]
        assert accepted(bytes_only, {"format": name}, list(map(layout, texts))) == wanted


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("date-time", "2024-02-29T23:59:59.5+05:30", "2024-02-29 23:59:59"),
        ("time", "08:30:00Z", "24:00:00Z"),
        ("duration", "P1Y2M3DT4H5M", "PT"),
        ("email", "jo.b+x@mail.example.org", "jo..b@example.org"),
        ("hostname", "a-b.example.org", "-a.org"),
        ("uuid", "123e4567-e89b-12d3-a456-426614174000", "123e4567"),
        ("uuid4", "123e4567-e89b-42d3-a456-426614174000", "123e4567-e89b-12d3-a456-426614174000"),
        ("uri", "https://example.org:80/a%20b?c=d#e", "example.org/a b"),
        ("uri-reference", "../a?b", "a b"),
        ("json-pointer", "/a~1b/0", "/a~2"),
    ],
)
def test_other_formats(bytes_only, name, good, bad):
    assert accepted(bytes_only, {"format": name}, [layout(good), layout(bad)]) == [layout(good)]


def in_property(schema):
    return {"properties": {"p": {"anyOf": [{"type": "null"}, schema]}}}


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"pattern": "(a"}, ".pattern: a ( is not closed"),
        ({"pattern": r"(a)\1"}, ".pattern: backreferences"),
        ({"pattern": "a" * 5000}, ".pattern: it is longer"),
        ({"pattern": "(" * 100 + ")" * 100}, ".pattern: its groups nest"),
        ({"pattern": "a.{40}$"}, ".pattern: enforcing it would take too many states"),
        ({"pattern": "^((a{999}){999}){999}$"}, ".pattern: enforcing it would take too many states"),
        ({"multipleOf": 123456789}, ".multipleOf: enforcing it"),
        ({"format": "regex"}, ".format: this format cannot"),
        ({"uniqueItems": True}, ".uniqueItems: it cannot be enforced on items that may be objects"),
        (unique({"type": "null"}, prefixItems=[{"type": "string"}]), ".uniqueItems: it cannot be enforced on a tuple"),
        ({"pattern": r"\U00110000"}, r".pattern: a \U escape is malformed"),
        ({"contains": {}}, ".contains: this keyword cannot"),
        ({"minProperties": 2}, ".minProperties: it cannot"),
        ({"maxLength": -1}, ".maxLength: it must be a whole number"),
        ({"type": "text"}, ".type: it must be"),
        ({"properties": {"a": 1}}, ".properties: each of its members"),
        ({"$ref": "#/nowhere"}, ".$ref: it points to no schema"),
        ({"$ref": "other.json"}, ".$ref: only pointers"),
    ],
)
def test_what_cannot_be_enforced_is_refused_with_its_path(bytes_only, schema, message):
    request = {"schema": in_property(schema), "texts": ['{"p": null}', '{"q": null}']}
    strict, lenient = ask(bytes_only, [request, request | {"lenient": True}])
    assert strict["error"].startswith("schema.properties.p.anyOf[1]" + message)
    assert lenient["accepts"] == [True, False]


def doubling(keyword, levels):
    definitions = {str(n): {keyword: [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(levels)}
    return {"$ref": "#/$defs/0", "$defs": definitions | {str(levels): {"type": "object"}}}


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"$ref": "#"}, "a $ref refers to itself"),
        ({"not": {"$ref": "#"}}, "refers to itself"),
        ({"type": "object", "properties": {"a": {"$ref": "#"}}, "required": ["a"]}, "no value that satisfies it"),
        ({"type": "integer", "minimum": 1.2, "maximum": 1.8}, "no value that satisfies it"),
        (doubling("allOf", 50), "too large"),
        (doubling("anyOf", 13), "more than 4096 alternatives"),
        (7, "a schema must be an object"),
    ],
)
def test_hostile_schemas_are_refused_or_relaxed(bytes_only, schema, message):
    strict, lenient = ask(bytes_only, [{"schema": schema}, {"schema": schema, "lenient": True, "texts": ["{}"]}])
    assert strict["error"].startswith("schema: ") and message in strict["error"]
    assert lenient["accepts"] == [True]


def test_large_schemas_are_counted_and_not_unrolled(bytes_only):
    long = {"type": "string", "maxLength": 50000, "pattern": "^[a-z]+$"}
    assert accepted(bytes_only, long, [layout("a" * 50001), layout("a" * 50000)]) == [layout("a" * 50000)]
    many = {"minItems": 3000, "maxItems": 3000}
    assert accepted(bytes_only, many, [layout([0] * n) for n in (2999, 3000, 3001)]) == [layout([0] * 3000)]
    names = [f"name {n * 7919}" for n in range(5000)]
    assert accepted(bytes_only, {"enum": names}, ['"name 7919"', '"name 7918"']) == ['"name 7919"']
    wide = {"properties": {name: {"type": "integer"} for name in names[:2000]}}
    assert len(accepted(bytes_only, wide, [layout({names[5]: 1, names[1999]: 2})])) == 1


def test_ambiguous_recursion_does_not_multiply(bytes_only):
    def operation(name):
        return {
            "properties": {"left": {"$ref": "#"}, "op": {"const": name}},
            "required": ["left", "op"],
            "type": "object",
        }

    schema = {"oneOf": [operation("+"), operation("-"), {"type": "integer"}]}
    good = '{"left": ' * 200 + "1" + ', "op": "+"}, "op": "-"}' * 100
    assert accepted(bytes_only, schema, [good, good[:-1], good + ', "op": "+"}']) == [good]


def test_a_tag_with_a_default_is_always_written(bytes_only):
    pets = [{"properties": {"pet": {"const": name}, "age": {"type": "integer"}}, "type": "object"} for name in "abc"]
    texts = ['{"pet": "b"}', '{"pet": "c", "age": 3}', '{"age": 3}', "{}"]
    assert accepted(bytes_only, {"oneOf": pets}, texts) == texts[:2]


def test_bare_values(bytes_only):
    def allowed(schema, texts):
        return [text[:-4] for text in accepted(bytes_only, schema, [t + "</p>" for t in texts], terminator="</p>")]

    assert allowed({"type": "string"}, ['a"\\\n</', "", "a</p>b"]) == ['a"\\\n</', ""]
    assert allowed({"type": "string", "minLength": 2, "maxLength": 3}, ["a", "é<", "abc", "abcd"]) == ["é<", "abc"]
    assert allowed({"enum": ["x y", 1, [2]]}, ["x y", '"x y"', "1", "[2]", "2"]) == ["x y", "1", "[2]"]


def test_forced_text_takes_its_own_tokens_and_leaves_the_last_open(gpt2_model):
    fields = {"full name": {"type": "string"}, "status": {"enum": ["married", "single person"]}}
    schema = {"type": "object", "properties": fields, "required": list(fields)}
    [answer] = ask(gpt2_model, [{"schema": schema, "follow": '{"full name": "Ann", "status": "single person"}'}])
    # A run's last token is left open where it could merge with what follows, as a closing quote does with a colon.
    assert answer["steps"] == [
        *(None, "full", " name", None, None, None, None),
        *(None, "status", None, None, None, " person", None, "<|endoftext|>"),
    ]
