"""The largest inputs of real use."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import trace_audit
from generating import write_small_model
from harness import DATA
from scaled import cluster
from scaled.prose import Prose
from scaled.step import Case, Step

SFT = "sft --model model --tokenizer tokenizer --device cpu --steps 1 --no-save"
SMALL_TRANSLATOR = " ".join(
    f"--{stack}-embed-dim 32 --{stack}-ffn-embed-dim 64 --{stack}-layers 1 "
    f"--{stack}-attention-heads 2"
    for stack in ("encoder", "decoder")
)
DEPLOYMENT = "--model-config qwen3-8b --gpu h100-sxm"


def write_model(folder: Path) -> None:
    """Qwen's vocabulary round next to nothing, so that a step adds little to the loading."""
    write_small_model(folder / "model", vocabulary_size=151_936, width=16)


def trace(folder: Path, megabytes: int) -> Iterator[Step]:
    trace_audit.write(folder / "trace.jsonl", trace_audit.mooncake(), megabytes * trace_audit.MB)
    yield Step("audit", "trace audit trace.jsonl")
    yield Step("window", "trace window trace.jsonl")
    yield Step("pair", "trace pair trace.jsonl --rho 0.1 --max-total-tokens 32768 --drop-long")
    yield Step("simulate", f"trace simulate pair/rho-0.1 {DEPLOYMENT}")


def chats(folder: Path, count: int) -> Iterator[Step]:
    """One to three exchanges, of a question of some 25 words and an answer of some 100."""
    prose = Prose(folder / "tokenizer", seed=0)
    exchanges = prose.draw.choice([1, 1, 2, 3], size=count)
    questions = prose.sentences(prose.lengths(exchanges.sum(), median=20))
    answers = prose.sentences(prose.lengths(exchanges.sum(), median=85))
    turns = (
        f'{{"role": "user", "content": "{question}"}}, '
        f'{{"role": "assistant", "content": "{answer}"}}'
        for question, answer in zip(questions, answers, strict=True)
    )
    with (folder / "chats.jsonl").open("w") as file:
        file.writelines(f'{{"messages": [{", ".join(islice(turns, n))}]}}\n' for n in exchanges)
    write_model(folder)
    yield Step("sft", f"{SFT} --data chats.jsonl --max-length 1024 --batch-tokens 1024")


def sentence_pairs(folder: Path, count: int) -> Iterator[Step]:
    """Raw text of 24 words a sentence, under the flags of examples/wmt14-prepare.sh."""
    languages = {"en": Prose(folder / "tokenizer", 1), "de": Prose(folder / "tokenizer", 2)}
    for split, size in (("train", count), ("valid", 100)):
        lengths = languages["en"].lengths(size, median=20)
        for language, prose in languages.items():
            own = (lengths * prose.draw.uniform(0.9, 1.1, size)).astype(int) + 1
            with (folder / f"{split}.{language}").open("w") as file:
                file.writelines(f"{sentence}\n" for sentence in prose.sentences(own))
    yield Step(
        "prepare",
        "mt prepare -s en -t de --trainpref train --validpref valid --destdir data --normalize "
        "--tokenize --split-hyphens --learn-bpe 40000 --min-length 1 --max-length 250 "
        "--max-ratio 1.5 --nwordssrc 32768 --nwordstgt 32768 --joined-dictionary",
    )
    yield Step(
        "train",
        f"mt train data --cpu {SMALL_TRANSLATOR} --lr 5e-4 --max-tokens 1024 --max-update 1 "
        "--no-save",
    )


def hand_over(runs: str) -> Iterator[Step]:
    yield Step("report", f"report {runs}")
    yield Step("diff", "diff report report")
    yield Step("bundle", f"bundle {runs} --out bundle.tar.gz", has_folder=False)
    yield Step("verify", "verify bundle.tar.gz", has_folder=False)


def cluster_logs(folder: Path, node_count: int) -> Iterator[Step]:
    cluster.write_logs(folder / "logs", node_count)
    (folder / "site.yaml").write_text("thresholds:\n  gpu.temperature: {max: 80}\n")
    yield Step("import", "import logs --host-pattern node[0-9]+")
    yield Step("judge", "judge import --spec site.yaml")
    yield from hand_over("import")


def node_runs(folder: Path, node_count: int) -> Iterator[Step]:
    """Each node's own run of `assay accept`, with two GPUs."""
    runs = cluster.copy_run(DATA / "format_1_run", "node1", folder / "nodes", node_count)
    yield from hand_over(" ".join(runs))


JOBS = {
    "trace": Case(trace, 2000, "MB"),
    "chats": Case(chats, 1_000_000, "chats"),
    "pairs": Case(sentence_pairs, 4_500_000, "pairs"),
    "cluster": Case(cluster_logs, 1024, "nodes"),
    "runs": Case(node_runs, 1024, "runs"),
}
