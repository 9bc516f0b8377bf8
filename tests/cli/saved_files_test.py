"""Every reader, given its file as people save it: the same result, or a message with the cause.

Each file, and each run folder, has Chinese and a space in its path."""

import gzip
import io
import json
import re
import tarfile
import unicodedata
import unittest
import zipfile

from simulating import STORED_COSTS, SimulatorTest, as_replay, column

RARE = "\U0002d800"  # json-c 0.16 misreads its escape
MOONCAKE = "".join(
    json.dumps({"timestamp": ms, "input_length": size, "output_length": 2, "hash_ids": [7, 8]})
    + "\n"
    for ms, size in ((0, 1000), (1500, 1000))
)
TEMPLATE = "{% for m in messages %}{{ m.role }}\n{{ m.content }}<end>\n{% endfor %}"
CHAT = {"messages": [{"role": "user", "content": "问"}, {"role": "assistant", "content": RARE}]}
ALPACA = {"instruction": "", "input": "问", "output": RARE}
SUPERVISED = (f"user\n问<end>\nassistant\n{RARE}<end>\n", len(f"{RARE}".encode()) + 1)
NVLINK = "".join(
    f"GPU {gpu}: NVIDIA H100 80GB HBM3 (UUID: GPU-{gpu})\n\t Link 0: 26.562 GB/s\n"
    for gpu in (0, 1)
)
CAMPAIGN = (
    "trace: t\ndeployments:\n- {name: a, url: http://127.0.0.1:9, rho: 1}\ncriteria: 无.yaml\n"
)
DENSE = "layer,tokens,time_us\nembedding,1000,1000.5\no_proj,1000,499.75\n"
FRONTIER = (
    "Request Id,ttft,request_e2e_time,request_num_prefill_tokens,request_num_decode_tokens\n"
    "0,1250.5,1262.5,1000,2\n1,749.5,760,1000,2\n"
)

# For each: the method that reads it, the file's text, and what that method must return.
SAMPLES = {
    "spec": ("judge", "# 验收\nthresholds:\n  nvlink.active: {min: 2.5, severity: warn}\n", "warn"),
    "config": ("configure", "tokenize: none\nlowercase: true\n", ("none", True)),
    "campaign": ("plan", CAMPAIGN, "无.yaml"),
    "mooncake": ("audit", MOONCAKE, (2000, 1.5, 2, 0)),
    "vidur": (
        "audit",
        "arrived_at,num_prefill_tokens,num_decode_tokens,session_id\n0.0,1000,2,\n1.5,1000,2,\n",
        (2000, 1.5, 0, 0),
    ),
    "azure": (
        "audit",
        "TIMESTAMP,ContextTokens,GeneratedTokens\n"
        "2023-11-06 08:17:03.0,1000,2\n2023-11-06T08:17:04.5Z,1000,2\n",
        (2000, 1.5, 0, 0),
    ),
    "layers": ("price", DENSE, 2),
    "costs": ("predict", (STORED_COSTS / "costs.json").read_text(), 1000),
    "frontier": ("compare", FRONTIER, 1000),
    "chat": ("tokenize", json.dumps(CHAT) + "\n", SUPERVISED),
    "alpaca": ("tokenize", json.dumps([ALPACA], indent=1) + "\n", SUPERVISED),
    "template": ("render", TEMPLATE, SUPERVISED),
    "reference": ("score", "一 二 三 四\n五 六 七 八\n", 100),
    "corpus": ("prepare", "一 二\n二\n", "二 2\n一 1\n"),
    "dictionary": ("look_up", "三 9\n一 2\n", "三 9\n一 2\n"),
    "codes": ("split", "#version: 0.2\na b\n", "ab@@ 1\nc 1\n"),
    "words": ("deal", "".join(f"ab{a}{b}e\n" for a in "cdef" for b in "ghijk"), 20),
    "log": ("harvest", NVLINK, {"h-1/gpu0": 26.562, "h-1/gpu1": 26.562}),
}
SPACED = SAMPLES.keys() - {"template", "reference", "corpus", "dictionary"}
TABLES = ("vidur", "azure", "layers", "frontier")


def swap(old, new):
    return lambda text: re.sub(old, new, text)


def prefix(start):
    return swap(r"(?m)^(?=.)", start)


def german(text):
    return text.replace(",", ";").replace(".", ",")


def first_date(spelling):
    return swap("2023-11-06 08:17:03.0", spelling)


STAMPS = ("[2026-01-31 12:00:00] ", "2026-01-31T12:00:00.5+08:00 ", "Jan  3 12:00:00 ", "12:00:00 ")

# Which samples, and a change that must not matter.
SAME = [
    (SAMPLES, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")),
    (SAMPLES, lambda text: gzip.compress(text.replace("\n", "\r\r\n").encode("utf-16"))),
    (SAMPLES.keys() - {"dictionary"}, lambda text: text.encode("utf-16-le")),
    (SPACED, lambda text: "\n" + text.replace("\n", "\n \n")),
    (TABLES, lambda text: "sep=;\n导出, 2026-01-31;;\n;;\n" + german(text.upper()) + ";;"),
    (TABLES, lambda text: text.replace(",", " \t")),
    (TABLES, swap(r"[^,\n]+", r'"\g<0>"')),
    (["spec"], swap("2.5, severity: warn", '"2.5", severity: Warn, source: null')),
    (["spec"], swap("warn", "warn, subject: “GPU0”")),
    (["config"], lambda text: text.replace("none", "None") + "spec: ~\n"),
    (["campaign"], swap("rho: 1", "rho: 1, stop: null, profile: ~, simulate: {tp: null}")),
    (["costs"], swap(r": (\d+)", r': "\1"')),
    (["mooncake"], lambda text: re.sub(r"\d+", r'"\g<0>"', text.title())),
    (["vidur"], swap(",\n", ",NULL\n")),
    (["azure"], first_date("2023/11/6 8:17:03")),
    (["azure"], first_date("2023年11月6日 16:17:03 +0800")),
    (["azure"], first_date("06.11.2023 08:17:03 UTC")),
    (["azure"], first_date('"Mon, 06 Nov 2023 08:17:03 GMT"')),
    (["chat"], swap("messages|user|assistant", lambda word: word[0].title())),
    (["chat"], swap('"assistant"', '" assistant", "weight": "1"')),
    (["alpaca"], swap('"input"', r'"\\ufeffInput "')),
    (["reference"], swap("二 ", "二\r")),
    (["words"], lambda text: text.upper().replace("\n", ";\n")),
    (["log"], swap("GPU 1", "\ufeffGPU 1")),
    (["log"], prefix("\033]0;title\033\\\\\033[38:5:2m")),
    (["log"], lambda text: "验收\n".encode("gbk") + text.encode()),
    (["log"], lambda text: text.encode("utf-16") + b"\n"),
    (["log"], prefix("[pod/h-1/main] 2026-01-31T12:00:00Z ")),
    (["log"], prefix("h-1  | ")),
    (["log"], prefix("[rank0]:")),
    *((["log"], prefix(stamp)) for stamp in STAMPS),
]

# Which samples, a change that leaves them in doubt, and the message after the file's name.
REFUSED = [
    (["spec", "reference", "corpus"], lambda text: text.encode("gbk"), ":1: byte .* iconv"),
    (
        ["spec", "config"],
        swap("(?<=thresholds):|(?<=lowercase): ", "："),
        r":\d: .*line 2 has a full-width",
    ),
    (["spec"], swap("2.5", '"2,500"'), ":3: 'min' is '2,500'"),
    (["vidur", "layers", "frontier"], swap("1000", '"1,000"'), ":2: .*thousands"),
    (["vidur", "layers"], lambda text: german(text).replace("1000", "1.000"), ":2: .*thousands"),
    (["vidur"], swap("1.5", "1699258624500"), ":3: .*a time in seconds"),
    (["vidur"], swap(",\n", ",1.23457E+18\n"), ":2: session_id: .*rounded"),
    (["vidur"], swap("session_id", "Arrived_At"), ":1: two columns"),
    (["vidur"], lambda text: "3,1000,2,\n" + text, " is not a Bailian"),
    (["azure"], first_date("06/11/2023 08:17:03"), ":2: .*year first"),
    (["azure"], first_date("2023/11/6 8:17"), ":2: .*its seconds"),
    (["azure"], first_date("45236.34517"), ":2: .*count of days"),
    (["frontier"], swap("749.5", "749.5 ms"), ":3: ttft is '749.5 ms'"),
    (["frontier"], swap(",2\n", ",\n"), ":2: request_num_decode_tokens is missing"),
    (["frontier"], swap("Id,", "Id,TTFT,"), ":1: two columns are called ttft"),
    (["template"], lambda text: "", " is empty"),
    (["layers"], swap("time_us", "time_ms"), ":1: no header .* time_us"),
    (["dictionary"], lambda text: text.encode("utf-16-le"), ":1: byte 0x00 .* byte order mark"),
    (["dictionary"], swap("9\n", "9\n\n"), ":2: expected a symbol"),
]


class Refused(Exception):
    pass


class SavedFilesTest(SimulatorTest):
    def setUp(self):
        super().setUp()
        self.folder /= "验收 资料"
        self.folder.mkdir()
        self.environment["LC_ALL"] = "C"
        self.replay = None

    def read(self, name, contents):
        return getattr(self, SAMPLES[name][0])(self.write("dense.csv.en", contents))

    def ask(self, *words):
        run = self.assay(*words) if words[0] != "tokenize" else self.call(*words)
        if run.status == 2:
            raise Refused(run.stderr)
        return run

    def judge(self, path):
        run = self.ask("import", self.write("log", NVLINK), "--spec", path)
        return run.gate("nvlink.active", "gpu0")["verdict"]

    def configure(self, path):
        text = self.write("text", "a\n")
        settings = self.ask("mt", "bleu", text, text, "--config", path).result["settings"]
        return settings["tokenize"], settings["lowercase"]

    def plan(self, path):
        """Its criteria, which are not there, are looked for once all the rest has been read."""
        return re.search(r"cannot read .*/(.*?):", self.assay("trace", "campaign", path).stderr)[1]

    def audit(self, path):
        run = self.ask("trace", "audit", path, "--source-block-size", 512)
        values = {item["name"]: item["value"] for item in run.result["measurements"]}
        names = ("input_tokens", "duration", "distinct_blocks", "sessions")
        return tuple(values.get(f"trace.{name}", 0) for name in names)

    def price(self, path):
        path.rename(self.folder / "dense.csv")
        self.write("per_sequence.csv", "layer,sequences,time_us\nlm_head,8,0\n")
        self.write(
            "attention.csv", "prefill_chunk,kv_prefill,n_decode,kv_decode,time_us\n0,0,1,1,0"
        )
        words = ["--costs", self.folder, "--model-config", "tiny", "--kv-blocks", 100]
        run = self.ask("trace", "simulate", self.write("t", MOONCAKE), *words)
        return round(column(run, "ttft_ms")[0], 6)

    def predict(self, path):
        path.rename(self.folder / "costs.json")
        run = self.simulate(self.write("t", MOONCAKE), costs=self.folder)
        (self.folder / "costs.json").unlink()
        return round(column(run, "ttft_ms")[0], 6)

    def compare(self, path):
        self.replay = self.replay or as_replay(self.simulate(self.write("t", MOONCAKE))).folder
        run = self.ask("trace", "compare", path, self.replay)
        return round(run.value("serve.ttft.mean", "simulated"), 6)

    def tokenize(self, path, template=None):
        printable = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
        letters = [*printable, *range(256, 512 - len(printable))]
        vocabulary = {chr(letter): index for index, letter in enumerate(letters)}
        config = {
            "tokenizer_class": "GPT2Tokenizer",
            "eos_token": "<end>",
            "chat_template": TEMPLATE,
        }
        self.write("vocab.json", json.dumps(vocabulary, indent=1).encode("utf-16"))
        self.write("tokenizer_config.json", json.dumps(config).encode("utf-8-sig"))
        self.write("merges.txt", "\ufeff#version: 0.2\r\n")
        words = ["--chat-template", template] if template else []
        run = self.ask("tokenize", "--model", self.folder, "--data", path, "--json", *words)
        (sample,) = json.loads(run.stdout)["samples"]
        return sample["text"], sum(sample["supervised"])

    def render(self, path):
        return self.tokenize(self.write("chat", json.dumps(CHAT)), path)

    def score(self, path):
        hypothesis = self.write("text", SAMPLES["reference"][1])
        return round(self.ask("mt", "bleu", hypothesis, path).value("bleu"), 6)

    def prepare(self, path, *words):
        data = self.new_folder()
        words += ("--trainpref", path.with_suffix(""), "--destdir", data, "--padding-factor", 1)
        self.ask("mt", "prepare", "-s", "en", "--only-source", *words)
        return (data / "dict.en.txt").read_text()

    def look_up(self, path):
        return self.prepare(self.write("text.en", "一\n"), "--srcdict", path)

    def split(self, path):
        return self.prepare(self.write("text.en", "abc\n"), "--bpe-codes", path)

    def deal(self, path):
        return self.ask("wordle", "data", "--games", 1, "--words", path).value("wordle.words")

    def harvest(self, path, *words):
        run = self.ask("import", path, *(words or ("--host", "h-1")))
        rates = run.select("measurements", "nvlink.slowest_rate")
        return {rate["subject"]: rate["value"] for rate in rates}

    def test_the_same_file_saved_otherwise_gives_the_same_result(self):
        for row, (names, change) in enumerate(SAME):
            for name in names:
                _, text, expected = SAMPLES[name]
                with self.subTest(name, row=row):
                    self.assertNotEqual(change(text), text)
                    self.assertEqual(self.read(name, change(text)), expected)

    def test_a_file_in_doubt_is_refused_with_its_line_and_the_cause(self):
        for names, change, message in REFUSED:
            for name in names:
                with self.subTest(name), self.assertRaisesRegex(Refused, rf"csv(\.en)?{message}"):
                    self.read(name, change(SAMPLES[name][1]))

    def test_chinese_names_survive_archives_and_bundles(self):
        with zipfile.ZipFile(self.folder / "日志.zip", "w") as archive:
            for host in ("节点甲", "节点乙"):
                archive.writestr(f"{host}/链路.txt", NVLINK)
        rates = self.harvest("日志.zip", "--host-pattern", "节点.*")
        self.assertEqual({subject.split("/")[0] for subject in rates}, {"节点甲", "节点乙"})

        run = (self.folder / f"run{self.run_count}").rename(self.folder / "导入 一")
        self.call("bundle", run, "--out", "交付 包.tar.gz")
        self.call("verify", "交付 包.tar.gz", status=0)
        with (
            tarfile.open(self.folder / "交付 包.tar.gz") as bundle,
            tarfile.open(self.folder / "pax.tar", "w", format=tarfile.PAX_FORMAT) as again,
        ):
            self.assertTrue(any("导入 一/inputs/日志.zip" in name for name in bundle.getnames()))
            for member in bundle:
                again.addfile(member, io.BytesIO(bundle.extractfile(member).read()))
        self.call("verify", "pax.tar", status=0)

    def test_chinese_is_wrapped_by_its_columns(self):
        spec = f"thresholds:\n  nvlink.active: {{min: 2, next_step: {'检查线缆' * 20}}}\n"
        run = self.assay("import", self.write("log", NVLINK), "--spec", self.write("spec", spec))
        widths = [
            sum(1 + (unicodedata.east_asian_width(letter) == "W") for letter in line)
            for line in run.stdout.splitlines()
            if "检查" in line
        ]
        self.assertIn(max(widths), (99, 100))

    def test_a_path_in_a_config_may_start_at_home(self):
        self.environment["HOME"] = str(self.folder / "home")
        config = self.write("config", "out: ~/run\n")
        self.call("import", self.write("log", NVLINK), "--config", config)
        self.assertTrue((self.folder / "home/run/result.json").exists())
        plan = self.write("plan", CAMPAIGN.replace("无", "~/无"))
        self.assert_refused(self.assay("trace", "campaign", plan), f"{self.folder}/home/无.yaml")


if __name__ == "__main__":
    unittest.main()
