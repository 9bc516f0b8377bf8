#!/usr/bin/env python3
"""Does `assay sft --precision fp8` learn as much as bf16 does?

Both start from the same weights, and take the same steps on real text. By default that is the
source of this Python's standard library, of which every 25th file is held out. The exit status is
1 unless FP8's held-out loss ends within 1% of bf16's. Other flags go to `assay sft`, and win.

    bench/fp8.py --preset qwen3-0.6b --tokenizer HuggingFaceTB/SmolLM2-135M-Instruct
    bench/fp8.py --model HuggingFaceTB/SmolLM2-135M-Instruct --batch-tokens 4096
"""

import argparse
import json
import sys
import sysconfig
import tempfile
from pathlib import Path

from ceilings import HERE, output_of

MOST_DIFFERENCE = 0.01
HELD_OUT_EVERY = 25
PIECE_CHARACTERS = 3000

# At higher rates a random model lingers at the loss of word counts, and the step at which it leaves
# may outweigh the precision. docs/training.md has such runs.
RECIPE = """\
steps: 300
max-length: 1024
batch-tokens: 16384
lr: 0.0001
schedule: cosine
warmup-steps: 30
beta2: 0.95
"""


def write_text(source: Path, pattern: str, folder: Path) -> list[str]:
    """Cuts the files into samples, and returns the flags that name them."""
    paths = [path for path in source.rglob(pattern) if path.is_file()]
    paths = sorted(path for path in paths if "site-packages" not in path.relative_to(source).parts)
    training, held_out = folder / "training.jsonl", folder / "held-out.jsonl"
    with training.open("w") as learnt, held_out.open("w") as unseen:
        for number, path in enumerate(paths):
            text = path.read_text(errors="replace")
            for start in range(0, len(text), PIECE_CHARACTERS):
                row = json.dumps({"text": text[start : start + PIECE_CHARACTERS]})
                print(row, file=learnt if number % HELD_OUT_EVERY else unseen)
    return ["--data", str(training), "--eval-data", str(held_out)]


def train(command: list[str], precision: str, folder: Path) -> float:
    """Returns the held-out loss."""
    output = output_of([*command, "--precision", precision, "--out", str(folder / precision)])
    figures = {item["name"]: item["value"] for item in json.loads(output)["measurements"]}
    print(
        f"{precision:5} held-out loss {figures['eval.initial_loss']:.4f} to "
        f"{figures['eval.loss']:.4f} after {figures['train.steps']} steps, "
        f"{figures['train.tokens']} tokens of {figures['data.tokens']}, at "
        f"{figures['train.tokens_per_s']:.0f} tokens/s",
        flush=True,
    )
    return figures["eval.loss"]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--text", type=Path, default=sysconfig.get_path("stdlib"), help="a folder")
    parser.add_argument("--pattern", default="*.py", help="of its files")
    parser.add_argument("--assay", default=str(HERE.parent / "build" / "assay"))
    arguments, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        data = write_text(arguments.text, arguments.pattern, folder)
        recipe = folder / "recipe.yaml"
        recipe.write_text(RECIPE)
        command = [arguments.assay, "sft", "--config", str(recipe), *data, *flags]
        command += ["--no-save", "--json"]
        reference, loss = (train(command, precision, folder) for precision in ("bf16", "fp8"))
    difference = loss / reference - 1
    print(f"FP8's differs by {difference:+.2%}; the limit is {MOST_DIFFERENCE:.0%}")
    return 0 if abs(difference) <= MOST_DIFFERENCE else 1


if __name__ == "__main__":
    sys.exit(main())
