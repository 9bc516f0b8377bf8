"""What a command left on disk, judged with nothing but Python's own library."""

import hashlib
import json
import re
import tarfile

UNFINISHED = re.compile(r"\.partial$|^partial$|^\.assay-draft-")
GROWING = (".jsonl", ".csv", ".log")


def leftovers(folder):
    return [path for path in folder.rglob("*") if UNFINISHED.search(path.name)]


def final_files(folder):
    """Those under a final name, by their paths within the folder."""
    paths = {path.relative_to(folder): path for path in folder.rglob("*") if not path.is_dir()}
    return {
        str(name): path
        for name, path in paths.items()
        if not any(map(UNFINISHED.search, name.parts))
    }


def check_safetensors(path):
    contents = path.read_bytes()
    start = 8 + int.from_bytes(contents[:8], "little")
    header = json.loads(contents[8:start])
    header.pop("__metadata__", None)
    assert start + max(entry["data_offsets"][1] for entry in header.values()) == len(contents)


def check_listing(path):
    for line in path.read_text().splitlines():
        digest, name = line.split("  ", 1)
        assert hashlib.sha256((path.parent / name).read_bytes()).hexdigest() == digest, name


def check_file(path):
    if path.suffix == ".json" and ".no_exist" not in path.parts:
        json.loads(path.read_text())
    elif path.suffix == ".html":
        assert path.read_text().rstrip().endswith("</html>")
    elif path.suffix in GROWING:
        assert path.read_bytes()[-1:] in (b"", b"\n")
    elif path.suffix == ".safetensors":
        check_safetensors(path)
    elif path.suffix == ".gz":
        with tarfile.open(path) as archive:
            assert archive.getnames()
    elif path.name == "SHA256SUMS" and (path.parent / "result.json").exists():
        check_listing(path)


def corrupt_files(folder):
    """Each with its fault. A checkpoint or a model that lacks a file counts too."""
    faults = []
    checks = [(check_file, path) for path in final_files(folder).values()]
    checks += [(check_listing, step / "SHA256SUMS") for step in folder.rglob("checkpoints/step-*")]
    for model in folder.rglob("checkpoint[0-9_]*"):
        names = ("config.json", "model.safetensors", "dict.en.txt", "dict.de.txt")
        if not UNFINISHED.search(model.name):
            checks += [(lambda path: path.stat(), model / name) for name in names]
    for check, path in checks:
        try:
            check(path)
        except (AssertionError, OSError, ValueError, EOFError, tarfile.TarError) as fault:
            faults.append(f"{path}: {fault!r}")
    return faults


def lost_checkpoints(calls):
    """Of those that the calls, as faulty_disk logs them, had given their names."""
    named = [path for call, path in calls if call == "rename"]
    steps = [path for path in named if path.match("checkpoints/step-*")]
    models = [path for path in named if path.name in ("checkpoint_best", "checkpoint_last")]
    return [path for path in steps[-1:] + models if not path.exists()]
