"""Seeded random schemas, each with a writer of valid texts in random layouts, key orders and spellings."""

import json

KEYS = ["a", "ab", "b", "full name", "é", 'q"', "x/y"]
STRINGS = ["", "a", "ab", "é😀", 'say "hi"', "a\\b\n", "1/2", "it's"]
GAPS = ["", "", " ", "\n", "\n    ", "\r\n\t", "\n\n" + " " * 64]


def string(rng, value):
    text = json.dumps(value, ensure_ascii=rng.random() < 0.5)
    return text.replace("/", "\\/") if rng.random() < 0.5 else text


def padded(rng, text):
    return rng.choice(GAPS) + text + rng.choice(GAPS)


def joined(rng, brackets, texts):
    return brackets[0] + (",".join(padded(rng, text) for text in texts) or rng.choice(GAPS)) + brackets[1]


def scalar_case(rng):
    low, listed = rng.randrange(-300, 300), rng.sample(STRINGS, 3)
    return rng.choice(
        [
            ({"type": "string", "maxLength": 8}, lambda _: string(rng, rng.choice(STRINGS))),
            ({"enum": listed}, lambda _: string(rng, rng.choice(listed))),
            ({"type": ["boolean", "null"]}, lambda _: rng.choice(["true", "false", "null"])),
            ({"type": "number"}, lambda _: repr(rng.uniform(-1, 1) * 10.0 ** rng.randrange(-300, 300))),
            (
                {"type": "number", "minimum": low, "exclusiveMaximum": low + 1.5},
                lambda _: rng.choice(["{!r}", "{:.16e}", "{:.3f}"]).format(low + rng.random()),
            ),
            (
                {"type": "integer", "minimum": low},
                lambda _: rng.choice(["{}", "{}.0"]).format(low + rng.randrange(10 ** rng.randrange(1, 38))),
            ),
        ]
    )


def object_case(rng, depth):
    members = {key: random_case(rng, depth - 1) for key in rng.sample(KEYS, rng.randrange(1, 6))}
    required = [key for key in members if rng.random() < 0.5]
    is_open = rng.random() < 0.3
    schema = {"type": "object", "properties": {key: case[0] for key, case in members.items()}}
    schema["required"] = rng.sample(required, len(required))

    def write(any_order):
        keys = rng.sample(required, len(required)) if any_order else list(required)
        for key in [*members, "other", "abc"] if is_open else members:
            if key not in required and rng.random() < 0.5:
                keys.insert(rng.randrange(len(keys) + 1), key)
        values = [members[key][1](any_order) if key in members else "[ {}, 1]" for key in keys]
        return joined(rng, "{}", [string(rng, k) + padded(rng, ":") + v for k, v in zip(keys, values, strict=True)])

    return schema | ({"additionalProperties": True} if is_open else {}), write


def random_case(rng, depth=3):
    """Returns a schema, and a function that writes a valid text, given whether required keys may change places."""
    kind = rng.choice(["object"] * 3 + ["array", "unique", "anyOf", "scalar"]) if depth else "scalar"
    if kind == "scalar":
        return scalar_case(rng)
    if kind == "object":
        return object_case(rng, depth)
    if kind == "unique":
        schema = {"type": "array", "uniqueItems": True, "items": rng.choice([{"type": "string"}, {"enum": STRINGS}])}
        return schema, lambda _: joined(rng, "[]", [string(rng, s) for s in rng.sample(STRINGS, rng.randrange(9))])
    cases = [random_case(rng, depth - 1) for _ in range(2)]
    if kind == "anyOf":
        return {"anyOf": [schema for schema, _ in cases]}, lambda any_order: rng.choice(cases)[1](any_order)
    items, write = cases[0]
    schema = {"type": "array", "items": items, "maxItems": 3}
    return schema, lambda any_order: joined(rng, "[]", [write(any_order) for _ in range(rng.randrange(4))])
