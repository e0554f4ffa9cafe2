"""Seeded JSON Schemas and regular expressions, of the kinds that people write."""

import random
from typing import Any

NAMES = ["name", "age", "id", "tags", "city", "név", "a b", 'say "hi"', "items", "名前", "ok"]
VALUES = ["red", "reddish", "", "Zürich", "a\nb", 1, 12, -0.5, True, None, [1, "a"], {"k": 2}]
ATOMS = [
    *["[a-z]", "[A-Z]", r"\d", r"\w", "[aeiou ]", "[^,\\n]", ".", r"\.", " ", "-", ", ", "é", "€"],
    *["yes", "no", "The ", r"\s", "[0-9a-f]", "[α-ω]", "日本", "😀", r"\(", '"'],
]


def bounds(draw: random.Random, least: str, most: str, top: int) -> dict[str, Any]:
    low = draw.randint(0, top // 3)
    found = {least: low} if draw.random() < 0.5 else {}
    return found | ({most: draw.randint(low, top)} if draw.random() < 0.85 else {})


def number(draw: random.Random) -> dict[str, Any]:
    low = draw.choice([-1000, -2.5, 0, 0.25, 7, 1900])
    limits = {
        draw.choice(["minimum", "exclusiveMinimum"]): low,
        draw.choice(["maximum", "exclusiveMaximum"]): low + draw.choice([2, 10.5, 500]),
    }
    kept = {name: limit for name, limit in limits.items() if draw.random() < 0.5}
    return {"type": draw.choice(["integer", "number"])} | kept


def scalar(draw: random.Random) -> dict[str, Any]:
    return draw.choice(
        [
            {"type": "string"} | bounds(draw, "minLength", "maxLength", 20),
            number(draw),
            {"type": draw.choice(["boolean", ["boolean", "null"], ["integer", "null"]])},
            {"enum": draw.sample(VALUES, draw.randint(1, 4))},
            {"const": draw.choice(VALUES)},
        ]
    )


def record(draw: random.Random, depth: int) -> dict[str, Any]:
    names = draw.sample(NAMES, draw.randint(1, 4))
    return {
        "type": "object",
        "properties": {name: part(draw, depth - 1) for name in names},
        "required": [name for name in names if draw.random() < 0.7],
        "additionalProperties": draw.random() < 0.5,
    }


def part(draw: random.Random, depth: int) -> dict[str, Any]:
    kind = draw.choice(["scalar", "record", "record", "array", "union", "reference", "map"])
    if depth == 0 or kind == "scalar":
        return scalar(draw)
    if kind == "record":
        return record(draw, depth)
    if kind == "array":
        sizes = bounds(draw, "minItems", "maxItems", 4)
        return {"type": "array", "items": part(draw, depth - 1)} | sizes
    if kind == "union":
        return {"anyOf": [part(draw, depth - 1) for _ in range(draw.randint(2, 3))]}
    if kind == "map":
        return {"type": "object", "additionalProperties": scalar(draw)}
    return {"$ref": "#/$defs/link"}


def schema(seed: int) -> dict[str, Any]:
    draw = random.Random(seed)
    following = {"anyOf": [{"$ref": "#/$defs/link"}, {"type": "null"}]}
    link = {"properties": {"value": scalar(draw), "next": following}, "required": ["value"]}
    return part(draw, draw.randint(1, 3)) | {"$defs": {"link": {"type": "object"} | link}}


def sequence(draw: random.Random, depth: int) -> str:
    pieces = []
    for _ in range(draw.randint(1, 4)):
        if depth > 0 and draw.random() < 0.3:
            atom = "|".join(sequence(draw, depth - 1) for _ in range(draw.randint(2, 3)))
        else:
            atom = draw.choice(ATOMS)
        repeat = draw.choice(["", "", "", "?", "{2}", "{1,3}", "{0,5}", "{2,8}", "+"])
        pieces.append(f"({atom}){repeat}")
    return "".join(pieces)


def pattern(seed: int) -> str:
    return sequence(random.Random(seed), 1)
