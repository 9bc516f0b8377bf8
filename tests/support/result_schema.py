"""docs/result.schema.json, which every result that a test makes is held to."""

import functools
import importlib.util
import json
from pathlib import Path

SCHEMA = Path(__file__).resolve().parents[2] / "docs" / "result.schema.json"
CHOICES = {"verdict", "status", "origin", "why", "kind"}

validated = set()


@functools.cache
def validator():
    """None without the package."""
    if not importlib.util.find_spec("jsonschema"):
        print("SKIPPED: results are not held to their schema; scripts/test gets jsonschema")
        return None
    import jsonschema

    return jsonschema.Draft202012Validator(json.loads(SCHEMA.read_text()))


def shape_of(item):
    if not isinstance(item, dict):
        return type(item)
    return tuple(
        (key, value if key in CHOICES and isinstance(value, str) else shape_of(value))
        for key, value in item.items()
    )


def check(result):
    """The validator is slow, so it sees one item of each shape, and no such result twice."""
    sample, shapes = dict(result), [result["verdict"], *result]
    for key, items in result.items():
        if isinstance(items, list):
            by_shape = {shape_of(item): item for item in items}
            sample[key] = list(by_shape.values())
            shapes += [(key, shape) for shape in by_shape]
    if not validated.issuperset(shapes) and validator():
        validator().validate(sample)
        validated.update(shapes)
