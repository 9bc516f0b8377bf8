"""Inputs that grow along one axis alone, which is where quadratic work hides."""

import json
import random
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import logs
from harness import write_files
from scaled.jobs import DEPLOYMENT, SFT, hand_over, write_model
from scaled.step import Case, Step

AXES: dict[str, Case] = {}
Steps = Callable[[Path, int], Iterator[Step]]
LIMIT = "thresholds:\n  xid.earlier: {max: 2}\n"
TOKENIZE = "tokenize --model tokenizer"
PREPARE = "mt prepare -s en -t de --trainpref text --normalize --tokenize"


def axis(full_size: int, unit: str) -> Callable[[Steps], Steps]:
    def register(steps: Steps) -> Steps:
        AXES[steps.__name__.replace("_", "-")] = Case(steps, full_size, unit)
        return steps

    return register


def write_rows(path: Path, rows: Iterable[dict]) -> None:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def letters(count: int, alphabet: str = "etaoinshrdlu") -> str:
    return "".join(random.Random(0).choices(alphabet, k=count))


def request(number: int, hashes: list[int]) -> dict:
    lengths = {"input_length": 512 * len(hashes), "output_length": 10}
    return {"timestamp": 1000 * number, **lengths, "hash_ids": hashes}


def write_result(folder: Path, hosts: list[str]) -> None:
    """A measurement for each host in the list, each of a case of its own."""
    figure = {"name": "xid.earlier", "unit": ""}
    result = {
        "schema": 1,
        "command": ["assay", "import"],
        "verdict": "incomplete",
        "subjects": [{"name": host, "kind": "node"} for host in dict.fromkeys(hosts)],
        "measurements": [
            figure | {"subject": host, "value": index % 7, "labels": {"case": index}}
            for index, host in enumerate(hosts)
        ],
    }
    write_files(folder, {"stored/result.json": json.dumps(result)})


@axis(1_000_000, "characters")
def long_word(folder: Path, size: int) -> Iterator[Step]:
    alphabets = {"letters": "etaoinshrdlu", "spaces": " ", "breaks": " \n", "marks": "\u0301\u0323"}
    for name, alphabet in alphabets.items():
        (folder / f"{name}.txt").write_text(letters(size, alphabet) + "a")
        yield Step(name, f"{TOKENIZE} --text {name}.txt --json", has_folder=False)


@axis(1_000_000, "characters")
def long_sentence(folder: Path, size: int) -> Iterator[Step]:
    alphabets = {"words": "etaoin ", "word": "etaoin", "periods": ".", "marks": "a.,'-( \""}
    for name, alphabet in alphabets.items():
        line = letters(size, alphabet) + "\n"
        write_files(folder, {"text.en": line, "text.de": line})
        yield Step(name, f"{PREPARE} --split-hyphens --learn-bpe 200 --destdir data-{name}")
        yield Step(f"{name}-bleu", "mt bleu text.en text.de")


@axis(2000, "turns")
def long_chat(folder: Path, size: int) -> Iterator[Step]:
    turns = [{"role": role, "content": letters(200, "etaoin ")} for role in ("user", "assistant")]
    write_rows(folder / "chat.jsonl", [{"messages": turns * (size // 2)}])
    yield Step("tokenize", f"{TOKENIZE} --data chat.jsonl --json", has_folder=False)


@axis(100_000, "tokens")
def added_tokens(folder: Path, size: int) -> Iterator[Step]:
    files = {path.name: path.read_text() for path in (folder / "tokenizer").glob("*.*")}
    settings = json.loads(files["tokenizer_config.json"])
    added = settings["added_tokens_decoder"]
    first = max(map(int, added)) + 1
    names = [f"<|code_{number}|>" for number in range(size)]
    added |= {first + at: {"content": name, "special": True} for at, name in enumerate(names)}
    settings["additional_special_tokens"] = names
    write_files(folder / "model", files | {"tokenizer_config.json": json.dumps(settings)})
    (folder / "text.txt").write_text(" ".join(names))
    yield Step("tokenize", "tokenize --model model --text text.txt --json", has_folder=False)


@axis(1_000_000, "samples")
def short_samples(folder: Path, size: int) -> Iterator[Step]:
    write_rows(folder / "ids.jsonl", ({"input_ids": [5] * (2 + n % 5)} for n in range(size)))
    write_model(folder)
    yield Step("sft", f"{SFT} --data ids.jsonl --max-length 64 --batch-tokens 64")


@axis(200_000, "turns")
def long_session(folder: Path, size: int) -> Iterator[Step]:
    links = ({"chat_id": n, "parent_chat_id": n - 1} | request(n, [0, n + 1]) for n in range(size))
    write_rows(folder / "linked.jsonl", links)
    write_rows(folder / "named.jsonl", ({"session_id": 1} | request(n, [n]) for n in range(size)))
    write_rows(folder / "same.jsonl", (request(n, [1, 2, 3]) for n in range(size)))
    for name in ("linked", "named", "same"):
        yield Step(f"{name}-audit", f"trace audit {name}.jsonl")
        yield Step(f"{name}-pair", f"trace pair {name}.jsonl --rho 1 --source-block-size 512")


@axis(100_000, "requests")
def one_burst(folder: Path, size: int) -> Iterator[Step]:
    write_rows(folder / "trace.jsonl", (request(0, [0, n + 1]) for n in range(size)))
    yield Step("simulate", f"trace simulate trace.jsonl {DEPLOYMENT}")


@axis(20_000, "files")
def many_files(folder: Path, size: int) -> Iterator[Step]:
    write_files(folder / "traces", {f"{n}.jsonl": json.dumps(request(n, [n])) for n in range(size)})
    yield Step("audit", "trace audit traces")
    write_files(folder / "logs", {f"{n}.log": logs.perftest(300 + n / size) for n in range(size)})
    yield Step("import", "import logs --host a,b")
    yield from hand_over("import")
    write_files(folder / "logs", {f"{n}.log": "" for n in range(0, size, 2)})
    yield Step("half-empty", "import logs --host a,b")


@axis(200_000, "lines")
def long_log(folder: Path, size: int) -> Iterator[Step]:
    texts = {
        "xids": logs.kernel_log(*[logs.XID_79] * size),
        "runs": "".join(logs.nccl(busbw=100 + n / size) for n in range(size // 30)),
        "one-line": logs.kernel_log("NVRM: Xid [0] " * size),
        "hosts": "".join(f"node{n}: {logs.XID_79}\n" for n in range(size // 10)),
    }
    for name, text in texts.items():
        (folder / f"{name}.log").write_text(text)
        yield Step(name, f"import {name}.log")


@axis(50_000, "measurements")
def many_measurements(folder: Path, size: int) -> Iterator[Step]:
    write_result(folder, ["node"] * size)
    (folder / "site.yaml").write_text(LIMIT)
    yield Step("judge", "judge stored --spec site.yaml")
    yield from hand_over("judge")


@axis(5000, "waivers")
def many_waivers(folder: Path, size: int) -> Iterator[Step]:
    hosts = [f"node{number}" for number in range(size)]
    write_result(folder, hosts)
    waivers = (f"  - {{gate: xid.earlier, subject: {host}, reason: agreed}}\n" for host in hosts)
    (folder / "site.yaml").write_text(LIMIT + "waivers:\n" + "".join(waivers))
    yield Step("judge", "judge stored --spec site.yaml")
    yield from hand_over("judge")
