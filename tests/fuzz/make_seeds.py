"""Writes the inputs that fuzzing starts from, as FOLDER/TARGET/NAME: make_seeds.py FOLDER [--all].

They are the files in seeds/, the stored examples in tests/data, and what the other tests' own
generators make. --all adds the starts of real files from ../shared/data, and runs of the built
program. FOLDER/model is the tokenizer of the targets that need one."""

import gzip
import hashlib
import io
import json
import math
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

from generating import write_byte_tokenizer
from harness import ASSAY, DATA, ROOT, SHARED, write_files

sys.path += [str(ROOT / "tests" / folder) for folder in ("import", "report", "text")]

import logs  # noqa: E402
import stored  # noqa: E402
from text_harness import LLAMA_PATTERN, LLAMA_TEMPLATE  # noqa: E402

WRITTEN = Path(__file__).parent / "seeds"
CHAT_TEMPLATE = (WRITTEN / "template" / "chatml.jinja").read_text()
SAMPLE = "The cat's 1234 hats,  e\u0301 \u4f60\u597d\n<s> Dr. No (\u201cwell-known\u201d)<|e|>  \n"
SAMPLE_BYTES = 12_000
SAMPLES = {
    "logs": ["acceptance/*/*.[cjltx]*"],
    "template": ["finetuning/templates/*.jinja"],
    "trace": ["traces/*.csv", "traces/*.jsonl"],
}
TRACE = WRITTEN / "trace" / "bailian.jsonl"
SPEC = (WRITTEN / "readers" / "spec.txt").read_text().partition("\n")[2]
TINY = ["--preset", "tiny", "--synthetic", "--max-length", "32", "--device", "cpu"]
COMMANDS = [
    ["sft", *TINY, "--steps", "4", "--no-save", "--profile"],
    ["sweep", *TINY, "--batches", "1,2", "--plan"],
    ["trace", "audit", TRACE],
    ["trace", "simulate", TRACE, "--model-config", "qwen3-8b", "--gpu", "h100-sxm"],
    [
        "fabric",
        "ceiling",
        "--nodes",
        "2",
        "--gpus-per-node",
        "8",
        "--rails",
        "4",
        "--rail-gbps=400",
    ],
    ["diff", DATA / "format_1_run", DATA / "format_1_run"],
    ["report", DATA / "format_1_run", "run0"],
]


def as_bytes(contents):
    if isinstance(contents, dict):
        contents = json.dumps(contents)
    return contents.encode() if isinstance(contents, str) else contents


def pack(files, folder=""):
    """Several files as one input: see trial_write_files in target.h."""
    return b"\n".join(
        f"--- {folder}{name}\n".encode() + as_bytes(contents) for name, contents in files.items()
    )


def read(folder, *patterns):
    paths = [path for pattern in patterns for path in sorted(folder.glob(pattern))]
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def start_of(contents, size):
    return contents if len(contents) <= size else contents[: contents.rfind(b"\n", 0, size) + 1]


def tar(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, contents in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(contents)
            archive.addfile(member, io.BytesIO(contents))
        return packed.getvalue() + bytes(2 * tarfile.BLOCKSIZE)


def safetensors(shapes, dtype="F32", width=4):
    header, size = {"__metadata__": {"format": "pt"}}, 0
    for name, shape in shapes.items():
        end = size + width * math.prod(shape)
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [size, end]}
        size = end
    return b"########" + as_bytes(header) + b"\n" + b"?" * size


def safetensors_seeds():
    yield pack({"model.safetensors": safetensors({"b": [2, 3], "a": [], "empty": [0, 4]})})
    index = {"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}
    shards = {"1.safetensors": safetensors({"a": [4]}, "BF16", 2)}
    shards |= {"2.safetensors": safetensors({"b": [1, 1, 2]}, "I64", 8)}
    yield pack({"model.safetensors.index.json": index} | shards)


def checkpoint_seeds():
    def state(shapes):
        states = ("weight", "first_moment", "second_moment")
        return safetensors({key.format(name): shapes[key] for key in shapes for name in states})

    manifest = {"format": 2, "step": 2, "epoch": 0, "position": 4, "job": {"best": 1.5}}
    manifest |= {"loss_scale": 128, "clean_steps": 1, "identity": {"model": "tiny", "--seed": 1}}
    whole = {"state-0.safetensors": state({"matrix:{}:0": [3, 4], "vector:{}:0": [4]})}
    cut = {"state-0.safetensors": state({"matrix:{}:0": [1, 4], "matrix:{}:1:0": [2, 2]})}
    cut |= {"state-1.safetensors": state({"matrix:{}:1:2": [2, 2], "vector:{}:0": [4]})}
    for states in (whole, cut):
        files = {"checkpoint.json": manifest | {"files": list(states)}} | states
        yield pack(files, "checkpoints/step-2/")
    yield pack(read(DATA / "format_1_translation/models/checkpoint_last", "conf*"), "translator/")


def tokenizer_seeds():
    symbols = [*"Thecat's1234,\u0120\u010a", "at", "cat", "\u0120cat", "he"]
    vocabulary = {symbol: number for number, symbol in enumerate(symbols)}
    merges = ["a t", "c at", "\u0120 cat", "h e"]
    first = len(symbols)
    added = [
        {"id": first, "content": "<s>", "special": True, "normalized": False, "lstrip": False},
        {"id": first + 1, "content": "<|e|>", "special": True, "normalized": True, "rstrip": True},
    ]
    split = {"type": "Split", "behavior": "Isolated", "pattern": {"Regex": LLAMA_PATTERN}}
    steps = [{"type": "Digits"}, split, {"type": "ByteLevel", "use_regex": False}]
    frame = {"type": "TemplateProcessing", "special_tokens": {"<s>": {"ids": [first]}}}
    frame |= {"single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}]}
    description = {
        "added_tokens": added,
        "normalizer": {"type": "Sequence", "normalizers": [{"type": "NFC"}]},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps},
        "post_processor": {"type": "Sequence", "processors": [frame]},
        "model": {"vocab": vocabulary, "merges": [merge.split() for merge in merges]},
    }
    template = "{% for m in messages %}{{ m.role }}: {{ m.content }}{{ eos_token }}{% endfor %}"
    config = {"bos_token": {"content": "<s>"}, "eos_token": "<|e|>"}
    named = {"chat_template": [{"name": "default", "template": template}]}
    files = {"sample.txt": SAMPLE, "tokenizer_config.json": config | named}
    yield pack(files | {"tokenizer.json": description})

    config |= {"tokenizer_class": "Qwen2Tokenizer", "unk_token": None, "pad_token": None}
    files = {"sample.txt": SAMPLE, "vocab.json": vocabulary, "chat_template.jinja": template}
    files |= {"merges.txt": "\n".join(["#version: 0.2", *merges]), "tokenizer_config.json": config}
    yield pack(files | {"added_tokens.json": {"<s>": first, "<|e|>": first + 1}})
    decoder = {"added_tokens_decoder": {token["id"]: token for token in added}}
    yield pack(
        files | {"tokenizer_config.json": config | decoder, "special_tokens_map.json": config}
    )


def template_seeds():
    yield LLAMA_TEMPLATE.replace("messages[1:]", "messages[2:]")


def trace_seeds():
    yield from read(
        DATA / "format_1_paired", "[sw]*.jsonl", "mixed/*.csv", "mixed/*.jsonl"
    ).values()
    # Numbers are read by whole words only in long lists, and dates only after a minute's first row.
    lists = [list(range(first, first + 24)) for first in (0, 99990, 10**8 - 9, 10**19 - 9)]
    row = {"timestamp": 1234, "input_length": 384, "output_length": 7}
    yield "".join(json.dumps(row | {"hash_ids": ids}) + "\r\n" for ids in lists).encode()
    rows = [f"2023-11-16 18:17:{second}.9799600,4808,{second}\r\n" for second in range(52, 60)]
    yield "".join(["TIMESTAMP,ContextTokens,GeneratedTokens\r\n", *rows]).encode()


def fairseq_seeds():
    folder = DATA / "format_1_translation" / "data"
    files = read(folder, "dict.*", "valid.*")
    yield pack(files)
    recipe = json.loads((folder / "recipe.json").read_text())
    recipe |= {"lowercase": True, "normalize": True, "split-hyphens": True}
    yield pack(files | read(folder, "bpe.codes") | {"recipe.json": recipe, "sample.txt": SAMPLE})


def logs_seeds():
    makers = "nccl_json hccl perftest perftest_latency perftest_json smi_query smi_xml smi_csv "
    makers += "smi_nvlink smi_topology rocm_smi dcgm_json nvbandwidth nvbandwidth_json gpu_burn"
    yield from (getattr(logs, name)() for name in makers.split())
    yield from (logs.ibstat(400, 100), logs.dcgm(), logs.kernel_log(logs.XID_79))
    yield (
        "a:1:1 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[0] [send] via NET/IB/0/GDRDMA\n"
        + logs.nccl(gpus=1)
    )
    pairs = {
        f"{hosts}.log": logs.nccl("alltoall", busbw, hosts, 1, sizes=[logs.GIB]).encode()
        for hosts, busbw in [("ab", 40), ("ac", 20), ("bc", 21)]
    }
    yield from (pack(pairs), tar(pairs), gzip.compress(logs.hccl().encode(), mtime=0))
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr(zipfile.ZipInfo("node1/ibstat.txt"), logs.ibstat(400))
    yield packed.getvalue()


def abridged(folder):
    """A run with one of each kind of item, and the starts of its tables."""
    result = json.loads((folder / "result.json").read_text())
    for key in ("measurements", "gates", "unmeasured"):
        kinds = {item["name"].rpartition(".")[0]: item for item in result.get(key, [])}
        result[key] = list(kinds.values())[-16:]
    tables = [table["path"] for table in result["tables"]]
    return {"result.json": result} | {
        path: start_of((folder / path).read_bytes(), 400) for path in tables
    }


def bundle_seeds():
    run = abridged(DATA / "format_1_run")
    pairs = "first,second,test,rail,variant,size,attempt,value,unit,outcome,detail\n" + "".join(
        f"{pair},nccl.alltoall.busbw,,,1024,1,{value},GB/s,measured,\n"
        for pair, value in [("a,b", 40), ("a,c", 20), ("b,c", 21), ("a,d", 40), ("c,d", 20)]
    )
    cluster = stored.record(
        ["a"],
        measurements=[stored.collective("all_reduce", "a+b", 300, size=size) for size in (8, 64)],
        tables=[stored.table("pairs", "cluster", "pairs", "pairs.csv")],
    )
    cluster = {"result.json": cluster, "pairs.csv": pairs, "spec.yaml": SPEC}
    journal = start_of((DATA / "format_1_run" / "journal.jsonl").read_bytes(), 5000)
    yield pack({"journal.jsonl": journal}, "report/a/")
    yield pack(run, "report/a/")
    yield pack(cluster, "judge/a/")
    yield pack(cluster, "bundle/a/")
    yield pack(cluster, "redact/a/")
    yield pack({"journal.jsonl": journal, "spec.yaml": SPEC}, "report/a/")
    for command in ("judge", "diff"):
        yield pack(run, f"{command}/a/") + b"\n" + pack(cluster, f"{command}/b/")
    listing = f"{hashlib.sha256(b'{}').hexdigest()}  result.json\n".encode()
    archive = tar({"top/result.json": b"{}", "top/SHA256SUMS": listing})
    yield pack({"bundle.tar": archive})
    yield pack({"bundle.tar": gzip.compress(archive, mtime=0)})


def readers_seeds():
    text = "one\r\n\u4f60\U0001f600\rlast"
    yield from (text.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-be"))
    yield gzip.compress(text.encode("utf-16"), mtime=0)
    yield pack(read(DATA / "format_1_costs", "*"))
    yield pack(read(DATA / "format_1_paired" / "mixed", "manifest.json", "*.jsonl", "*.csv"))
    yield pack({"trace.jsonl": TRACE.read_bytes()})


def program_runs():
    with tempfile.TemporaryDirectory() as folder:
        for number, words in enumerate(COMMANDS):
            out = Path(folder) / f"run{number}"
            command = [ASSAY, *words, "--out", out]
            subprocess.run(command, cwd=folder, capture_output=True, check=False)
            run = abridged(out)
            yield pack(run, "judge/a/")
            yield pack(run, "bundle/a/")


def main(folder, wants_all):
    tokenizer = write_byte_tokenizer(folder / "model")
    write_files(tokenizer, {"chat_template.jinja": CHAT_TEMPLATE})
    made = {
        "bundle": [*bundle_seeds(), *(program_runs() if wants_all else [])],
        "checkpoint": checkpoint_seeds(),
        "fairseq": fairseq_seeds(),
        "http": [],
        "logs": logs_seeds(),
        "readers": readers_seeds(),
        "safetensors": safetensors_seeds(),
        "sse": [],
        "template": template_seeds(),
        "tokenizer": tokenizer_seeds(),
        "trace": trace_seeds(),
    }
    for target, seeds in made.items():
        samples = read(SHARED, *SAMPLES.get(target, [])) if wants_all else {}
        seeds = [*seeds, *(start_of(sample, SAMPLE_BYTES) for sample in samples.values())]
        files = {f"made-{number}": as_bytes(seed) for number, seed in enumerate(seeds)}
        write_files(folder / target, files | read(WRITTEN / target, "*"))


if __name__ == "__main__":
    main(Path(sys.argv[1]), "--all" in sys.argv)
