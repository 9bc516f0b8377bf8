"""The published schema. The harness holds every other test's results to it."""

import copy
import json
import unittest

import result_schema
from harness import DATA, AssayTest

STORED = json.loads((DATA / "format_1_run/result.json").read_text())
GONE = object()
BREAKAGES = [
    (["schema"], 2),
    (["schema"], GONE),
    (["command"], "assay accept"),
    (["verdict"], "warn"),
    (["verdict"], "pass"),  # though a gate fails
    (["started"], "yesterday"),
    (["gates"], GONE),
    (["gates", 0, "verdict"], "ok"),
    (["gates", 0, "reason"], GONE),
    (["gates", 0, "min"], "5"),
    (["measurements", 0, "value"], None),
    (["measurements", 0, "subject"], GONE),
    (["measurements", 0, "origin"], "guessed"),
    (["measurements", 0, "interval"], [1]),
    (["unmeasured", 0, "why"], GONE),
    (["checks", 0, "status"], "done"),
    (["inputs", 0, "sha256"], "abc"),
    (["tables", 0, "path"], "tables/../../beside.csv"),
    (["tables", 0, "path"], "/beside.csv"),
]


class SchemaTest(AssayTest):
    def setUp(self):
        super().setUp()
        self.validator = result_schema.validator()
        if not self.validator:
            self.skip_aloud("jsonschema is not installed")

    def test_it_is_a_schema_and_the_stored_results_meet_it(self):
        self.validator.check_schema(self.validator.schema)
        paths = list(DATA.rglob("result.json"))
        self.assertGreater(len(paths), 1)
        for path in paths:
            self.validator.validate(json.loads(path.read_text()))

    def test_a_broken_result_does_not(self):
        failed = [gate for gate in STORED["gates"] if gate["verdict"] == "fail"]
        small = {
            key: value[:1] if isinstance(value, list) else value for key, value in STORED.items()
        }
        small["gates"] = failed
        self.validator.validate(small | {"added_later": 1})
        for (*steps, last), value in BREAKAGES:
            place = broken = copy.deepcopy(small)
            for step in steps:
                place = place[step]
            place[last] = value
            if value is GONE:
                del place[last]
            self.assertFalse(self.validator.is_valid(broken), (steps, last, value))

    def test_it_names_every_member_that_is_written(self):
        properties, items = self.validator.schema["properties"], self.validator.schema["$defs"]
        result = self.assay(
            "report", DATA / "format_1_run", DATA / "format_1_campaign/audit"
        ).result
        for key, value in result.items():
            kind = properties[key].get("items", {}).get("$ref", "").split("/")[-1]
            for item in value if kind else []:
                self.assertLessEqual(item.keys(), items[kind]["properties"].keys())


if __name__ == "__main__":
    unittest.main()
