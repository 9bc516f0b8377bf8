"""The Wordle example and the walkthrough, run as they are written, but for few steps."""

import re
import shlex
import subprocess

from harness import ASSAY, ROOT, AssayTest, write_files
from ranks import OnRanks
from wordle import require_scowl

SHORT = {
    "data": {"games": 300},
    "sft": {"steps": 4, "batch-tokens": 1024, "warmup-steps": 1},
    "rl": {"steps": 1, "groups": 2, "group-size": 2, "max-new-tokens": 4, "max-length": 1024},
    "eval": {"games": 2, "max-new-tokens": 4},
}
ASSAY_FUNCTION = f"""assay() {{
    [[ $1 != sweep ]] || set -- "$@" --rounds 1 --steps 2
    {shlex.quote(str(ASSAY))} "$@"
}}
"""


class CourseTest(OnRanks, AssayTest):
    def setUp(self):
        super().setUp()
        require_scowl(self)

    def short_recipe(self, name):
        files = {}
        for path in (ROOT / "examples" / "wordle" / name).iterdir():
            settings = dict(re.findall(r"^([\w-]+): (\S+)", path.read_text(), re.MULTILINE))
            settings |= SHORT[path.stem]
            files[path.name] = "".join(f"{key}: {value}\n" for key, value in settings.items())
        return write_files(self.folder / "recipe", files)

    def shell(self, *words):
        finished = subprocess.run(
            words,
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertEqual(finished.returncode, 0, finished.stdout + finished.stderr)
        return finished

    def walk_through(self, start, recipe):
        self.on_ranks(2)
        page = (ROOT / "docs" / "walkthrough.md").read_text()
        script = f"start=({start})\nrecipe={recipe}\n" + ASSAY_FUNCTION
        script += "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL))
        script = script.replace("--steps 5", "--steps 2")
        return self.shell("bash", "-euc", script.replace("mpirun -np 2 assay", str(self.program)))
