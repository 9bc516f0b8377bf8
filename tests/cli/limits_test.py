"""Past a limit of docs/limits.md comes a refusal that names it, under caps on memory and time."""

import bz2
import json
import resource
import struct
import subprocess
import tarfile
import unittest

from generating import write_small_model
from harness import ASSAY, AssayTest, write_files

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
MOST_MEMORY_BYTES = 3 * GIB
MOST_CPU_S = 20
IS_SANITIZED = b"__asan_init" in ASSAY.read_bytes()
HUGE = 2**31 - 1
CHAT = '{"messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]}'
REQUEST = '{"timestamp": 0, "input_length": %d, "output_length": 1, "more": %s}\n'
SMALL_FILES = {"chat.jsonl": CHAT, "text.de": "a\n", "trace.jsonl": REQUEST % (5, 0)}


def packed(start, byte, count):
    """A zstd frame (RFC 8878) of `start` and a run of one byte, at four bytes for 128 KiB."""

    def header(kind, size, is_last=False):
        return (size << 3 | kind << 1 | is_last).to_bytes(3, "little")

    run = (header(1, 128 * KIB) + byte) * -(-count // (128 * KIB))
    return b"\x28\xb5\x2f\xfd\x00\x58" + header(0, len(start)) + start + run + header(0, 0, True)


def tar_header(name, size):
    entry = tarfile.TarInfo(name)
    entry.size = size
    return entry.tobuf(tarfile.GNU_FORMAT)


def wrapped(contents, levels):
    for _ in range(levels):
        contents = bz2.compress(
            tar_header("inner", len(contents)) + contents.ljust(10 * KIB, b"\0")
        )
    return contents


def nested(depth):
    return "[" * depth + "]" * depth


def empty_objects():
    return '{"messages": [' + "{}," * MIB + "{}]}"


def entities():
    levels = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
    root = "<nvidia_smi_log><driver_version>&e12;</driver_version></nvidia_smi_log>\n"
    return f'<!DOCTYPE nvidia_smi_log [<!ENTITY e0 "a">{levels}]>\n{root}'


def splitting_by(pattern):
    steps = [
        {"type": "Split", "behavior": "Isolated", "pattern": {"Regex": pattern}},
        {"type": "ByteLevel", "use_regex": False},
    ]
    return {"pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}}


def loops(body):
    return "{% for i in range(99999) %}" * 2 + body + "{% endfor %}" * 2


CONFIG = "sft --config in"
JUDGE = "judge ."
ROWS = "tokenize --model model --data in"
TEMPLATE = "tokenize --model model --data chat.jsonl --chat-template in"
GENERATE = "generate --model model --device cpu --prompt a"
SFT = "sft --model model --device cpu --data chat.jsonl"
SIMULATE = "trace simulate trace.jsonl --model-config qwen3-8b --gpu h100-sxm"
PREPARE = "mt prepare -s en -t de --trainpref text"

# The command, the contents of the file `in`, and words of the refusal.
FILES = [
    (CONFIG, lambda: packed(b"#", b"a", 5 * MIB), "limit of 4096 KiB"),
    (CONFIG, lambda: "lr: " + nested(40), "32 levels"),
    (CONFIG, lambda: "lr: [" + "{}," * MIB + "]", "200,000 values"),
    (CONFIG, lambda: "a: &a [x, x]\nb: [*a, *a]\n", "aliases"),
    (JUDGE, lambda: '{"a": ' + nested(40) + "}", "nesting too deep"),
    (JUDGE, empty_objects, "limit on memory"),
    (JUDGE, lambda: "{'\"': 0," + empty_objects()[1:], "limit on memory"),
    (ROWS, empty_objects, "limit on memory"),
    (ROWS, lambda: '{"text": "a", "more": ' + nested(200) + "}", "nesting too deep"),
    (ROWS, lambda: packed(b'{"text": "', b"a", 16 * GIB), "64 MiB"),
    (ROWS, lambda: packed(b"", b"a", 17 * MIB), "a word is longer than the limit of 16 MiB"),
    (TEMPLATE, lambda: "a" * 2 * MIB, "1024 KiB"),
    (TEMPLATE, lambda: "{{ " + nested(300) + " }}", "200 deep"),
    (TEMPLATE, lambda: "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "400 deep"),
    (TEMPLATE, lambda: "{{ range(100001) }}", "100000"),
    (TEMPLATE, lambda: loops("a" * KIB), "64 MiB"),
    (TEMPLATE, lambda: "{% set a = 'a' * 99999 %}" + loops("{{ '' if a == a }}"), "steps"),
    (TEMPLATE, lambda: "{% set a = 'a' * 99999 * 9 %}" + loops("{% set b = a ~ a %}"), "512 MiB"),
    ("trace audit in", lambda: REQUEST % (2**24 + 1, 0), "2^24"),
    ("trace audit in", lambda: REQUEST % (5, nested(200)), "less nesting"),
    ("trace audit in", lambda: '{"requests": [{"t": 0, ' + '"requests": [{' * 20, "16 deep"),
    ("import in", lambda: packed(b"", b"a", 16 * GIB), "limit of 1048576 KiB"),
    ("import in", lambda: packed(b"", b"\n", 31_000_000), "30000000 lines"),
    ("import in", lambda: wrapped(b"text", 7), "more than 6 deep"),
    ("verify in", lambda: packed(tar_header("a", 16 * GIB), b"a", 16 * GIB), "2000 times"),
]

# A file of the model, what is changed in it, and words of the refusal.
MODEL_CHANGES = [
    ("config.json", {"num_hidden_layers": 1025}, "1024"),
    ("config.json", {"hidden_size": 2**21 + 1}, "2097152"),
    ("config.json", {"max_position_embeddings": 2**30 + 1}, "1073741824"),
    ("tokenizer.json", splitting_by("(a|aa)+(b|c)"), "match limit"),
]

# A command, and its options that must refuse the largest count.
OPTIONS = [
    (PREPARE, "--padding-factor"),
    (SFT, "--max-length --batch-tokens --lora-rank"),
    (SIMULATE, "--kv-blocks --max-num-seqs --replicas"),
]


def cap():
    resource.setrlimit(resource.RLIMIT_CPU, (MOST_CPU_S * (5 if IS_SANITIZED else 1),) * 2)
    if not IS_SANITIZED:  # AddressSanitizer reserves terabytes
        resource.setrlimit(resource.RLIMIT_AS, (MOST_MEMORY_BYTES,) * 2)


class LimitsTest(AssayTest):
    def setUp(self):
        super().setUp()
        write_small_model(self.folder / "model")
        write_files(self.folder, SMALL_FILES | {"text.en": "a\n"})

    def assert_ends(self, command, part, status=2):
        with self.subTest(command=command, part=part):
            finished = subprocess.run(
                [self.program, *command.split()],
                cwd=self.folder,
                env=self.environment | {"OMP_NUM_THREADS": "1"},
                preexec_fn=cap,
                capture_output=True,
                text=True,
                check=False,
            )
            self.assertEqual(finished.returncode, status, finished.stderr)
            self.assertIn(part, finished.stderr + finished.stdout)

    def test_files(self):
        for command, contents, part in FILES:
            self.write("result.json" if command == JUDGE else "in", contents())
            self.assert_ends(command, part)

    def test_a_large_file(self):
        with self.write("result.json", "{").open("ab") as file:
            file.truncate(3 * GIB)
        self.assert_ends(JUDGE, "larger than the limit of 1048576 KiB")

    def test_a_line_of_parallel_text(self):
        self.write("text.en", packed(b"", b"a", 16 * GIB))
        self.assert_ends(PREPARE, "4 MiB")

    def test_a_log_whose_parts_pass_a_limit_is_broken(self):
        self.write("in", entities())
        self.assert_ends("import in", "malformed", status=3)
        self.write("in", '{"nvbandwidth": {"testcases": [\n' + "{},\n" * MIB + "{}]}}\n")
        self.assert_ends("import in", "malformed", status=3)

    def test_models(self):
        for name, change, part in MODEL_CHANGES:
            path = self.folder / "model" / name
            original = path.read_text()
            path.write_text(json.dumps(json.loads(original) | change))
            self.assert_ends(GENERATE + "a" * 80, part)
            path.write_text(original)
        self.write("model/model.safetensors", struct.pack("<Q", 1 << 40) + b"{}")
        self.assert_ends(GENERATE, "not a safetensors file")

    def test_options(self):
        self.assert_ends(f"{GENERATE} --max-new-tokens {HUGE + 1}", str(HUGE))
        for command, options in OPTIONS:
            for option in options.split():
                self.assert_ends(f"{command} {option} {HUGE}", option)


if __name__ == "__main__":
    unittest.main()
