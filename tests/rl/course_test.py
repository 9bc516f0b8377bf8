"""The Wordle example and the walkthrough, on the CPU."""

import re
import unittest

from course import CourseTest
from generating import write_small_model
from harness import ASSAY, ROOT, Run


class Course(CourseTest):
    def test_the_example_scores_every_stage_of_either_kind_of_model(self):
        model = write_small_model(self.folder / "model")
        for recipe, words in [("small", []), ("pretrained", [model])]:
            self.environment |= {"ASSAY": str(ASSAY), "RECIPE": str(self.short_recipe(recipe))}
            printed = self.shell(ROOT / "examples" / "wordle.sh", f"{recipe}-work", *words).stdout
            stages = re.findall(r"^(\S+) +[\d.]+ s in steps +wordle.win_rate +0 %", printed, re.M)
            self.assertEqual(stages, ["sft", "rl", "more-sft"])

    def test_the_walkthrough(self):
        start = "--preset tiny --tokenizer data/tokenizer"
        finished = self.walk_through(start, self.short_recipe("small"))
        self.assertEqual(Run(finished, self.folder / "rl").value("rl.episodes"), 4)
        self.assertEqual(Run(finished, self.folder / "sft-against-rl").result["verdict"], "pass")


if __name__ == "__main__":
    unittest.main()
