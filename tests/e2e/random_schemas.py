"""Seeded random JSON schemas over the keywords that Paceline enforces."""

import random

KEYS = ["a", "ab", "b", "kind", "é", 'q"']
PATTERNS = ["^[a-c]{2,4}$", r"^\d+(\.\d\d)?$", "x", "^(?!a)[a-z]*$", "^(é|😀|\\n)+$", "b$|^a", "^[^,]*$", "^.{0,3}$"]
FORMATS = ["date", "uuid", "ipv4", "ipv6", "email"]
CONSTANTS = [None, True, False, 0, 1, -7, 2.5, "", "a", "ab", "é\n", [], [1, "a"], {}, {"a": 1, "b": [None]}]
BOUNDS = [-1000, -2.5, -1, 0, 0.125, 1, 1.1, 7, 99, 100, 12345.678]
UNWRITABLE = "no value that satisfies it|uniqueItems: it cannot be enforced on a tuple"  # the only refusals


def some(rng, **choices):
    """Each keyword with a chance of two in five, given a function that makes its value."""
    return {keyword: make() for keyword, make in choices.items() if rng.random() < 0.4}


def scalar(rng, positive):
    kind = rng.choice(["string", "string", "integer", "number", "boolean", "null", "enum", "const", "list"])
    if kind == "enum":
        return {"enum": rng.sample(CONSTANTS, 4)}
    if kind == "const":
        return {"const": rng.choice(CONSTANTS)}
    if kind == "list":
        return {"type": rng.sample(["string", "integer", "boolean", "null"], 2)}
    if kind == "string" and positive and rng.random() < 0.2:
        return {"type": kind, "format": rng.choice(FORMATS)}
    if kind == "string":
        # Python's $ also matches before a final line break, so its patterns differ where they must fail.
        pattern = some(rng, pattern=lambda: rng.choice(PATTERNS)) if positive else {}
        lengths = some(rng, minLength=lambda: rng.randrange(4), maxLength=lambda: rng.randrange(2, 9))
        return {"type": kind} | pattern | lengths
    low, high = sorted(rng.sample(BOUNDS, 2))
    keywords = {rng.choice(["minimum", "exclusiveMinimum"]): lambda: low}
    keywords[rng.choice(["maximum", "exclusiveMaximum"])] = lambda: high
    return (
        {"type": kind} | some(rng, **keywords) | (some(rng, multipleOf=lambda: rng.choice([2, 7])) if positive else {})
    )


def node(rng, depth, positive=True, inside=False):
    def child():
        return node(rng, depth - 1, positive, inside=True)

    kind = rng.choice(["object"] * 4 + ["array"] * 2 + ["anyOf", "oneOf", "oneOf", "allOf", "not", "ref", "scalar"])
    if depth == 0 or kind == "scalar":
        return scalar(rng, positive)
    if kind == "ref":
        return {"anyOf": [{"$ref": "#"}, {"type": "null"}]} if inside and positive else scalar(rng, positive)
    if kind == "object":
        keys = rng.sample(KEYS, rng.randrange(4))
        return {"type": kind, "properties": {key: child() for key in keys}} | some(
            rng,
            required=lambda: rng.sample(keys + ["z"], rng.randrange(len(keys) + 1)),
            additionalProperties=lambda: rng.choice([False, child()]),
            patternProperties=lambda: {"^a": child()},
        )
    if kind == "array" and positive and rng.random() < 0.3:
        items = {"type": ["string", "number", "boolean", "null"], "allOf": [scalar(rng, positive)]}
        return {"type": kind, "items": items, "uniqueItems": True, "minItems": rng.randrange(4)}
    if kind == "array":
        return {"type": kind, "items": child()} | some(
            rng,
            prefixItems=lambda: [child(), child()],
            minItems=lambda: rng.randrange(3),
            maxItems=lambda: rng.randrange(1, 5),
        )
    if kind == "not":
        return {"allOf": [node(rng, depth - 1, positive, inside)], "not": node(rng, depth - 1, False, inside)}
    return {kind: [node(rng, depth - 1, positive and kind != "oneOf", inside) for _ in range(rng.randrange(2, 4))]}


def random_schemas(seed, count, depth=3):
    rng = random.Random(seed)
    return [node(rng, depth) for _ in range(count)]
