"""What the tests of the text layer share: its driver, and the model folders that they run on."""

import functools
import json
import os
import shutil
import subprocess
from pathlib import Path

from harness import BUILD, ROOT, AssayTest, write_files

LLAMA_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
LLAMA_TOKENS = [
    f"<|{name}|>"
    for name in ("begin_of_text", "start_header_id", "end_header_id", "eot_id", "eom_id")
]

# Llama 3's format, written with the constructs that its templates use.
LLAMA_TEMPLATE = r"""{{- bos_token }}
{%- if not tools is defined %}{% set tools = none %}{% endif %}
{%- if strftime_now is defined %}{% set year = strftime_now("%Y") %}{% endif %}
{#- A system message is written before the loop. #}
{%- set instructions = "" %}
{%- if messages[0]['role'] == 'system' %}
    {%- set instructions = messages[0]['content'] | trim %}
    {%- set messages = messages[1:] %}
{%- endif %}
{{- "<|start_header_id|>system<|end_header_id|>\n\nYear: " + year + "\n" }}
{%- if builtin_tools is defined %}
    {{- "Tools: " + builtin_tools | reject('equalto', 'shell') | join(", ") + "\n" }}
{%- endif %}
{%- for tool in (tools if tools is not none else []) %}
    {{- tool | tojson(indent=4) + "\n\n" }}
{%- endfor %}
{{- instructions + "<|eot_id|>" }}
{%- for message in messages %}
    {%- set role = "ipython" if message.role == "tool" else message.role %}
    {{- '<|start_header_id|>' + role + '<|end_header_id|>\n\n' }}
    {%- if 'tool_calls' in message %}
        {%- if not message.tool_calls | length == 1 %}
            {{- raise_exception("One call at a time!") }}
        {%- endif %}
        {%- set call = message.tool_calls[0].function %}
        {{- '{"name": "' + call.name + '", "parameters": ' + call.arguments | tojson + "}" }}
        {{- "<|eom_id|>" if builtin_tools is defined else "<|eot_id|>" }}
    {%- elif role == "ipython" and (message.content is mapping or message.content is iterable) %}
        {{- message.content | tojson }}<|eot_id|>
    {%- else %}
        {{- message['content'] | trim + '<|eot_id|>' }}
    {%- endif %}
{%- endfor %}
{%- if add_generation_prompt %}
    {{- '<|start_header_id|>assistant<|end_header_id|>\n\n' }}
{%- endif %}
"""

LOADED_PEERS = {}


def edit_json(path, change):
    contents = json.loads(path.read_text())
    change(contents)
    path.write_text(json.dumps(contents))


@functools.cache
def llama_files():
    """A tokenizer of Llama 3's design, trained on this project's docs."""
    from tokenizers import Regex, Tokenizer, decoders, models, processors, trainers
    from tokenizers.pre_tokenizers import ByteLevel, Sequence, Split

    tokenizer = Tokenizer(models.BPE(ignore_merges=True))
    tokenizer.pre_tokenizer = Sequence(
        [
            Split(Regex(LLAMA_PATTERN), "isolated"),
            ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=2000, initial_alphabet=ByteLevel.alphabet(), show_progress=False
    )
    tokenizer.train(sorted(map(str, (ROOT / "docs").glob("*.md"))), trainer)

    # Without its last merges, some tokens can only be reached through ignore_merges.
    description = json.loads(tokenizer.to_str())
    del description["model"]["merges"][-300:]
    tokenizer = Tokenizer.from_str(json.dumps(description))
    tokenizer.add_special_tokens(LLAMA_TOKENS)
    bos = LLAMA_TOKENS[0]
    frame = processors.TemplateProcessing(
        single=f"{bos} $A", special_tokens=[(bos, tokenizer.token_to_id(bos))]
    )
    tokenizer.post_processor = processors.Sequence(
        [processors.ByteLevel(trim_offsets=False), frame]
    )
    config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "bos_token": bos,
        "eos_token": "<|eot_id|>",
        "chat_template": LLAMA_TEMPLATE,
    }
    return {"tokenizer.json": tokenizer.to_str(), "tokenizer_config.json": json.dumps(config)}


class TextTest(AssayTest):
    def run_driver(self, model, requests, template="-", policy="split"):
        return subprocess.run(
            [BUILD / "tests" / "text_driver", model, template, policy],
            input="".join(
                json.dumps(request, ensure_ascii=False) + "\n" for request in requests
            ).encode(),
            capture_output=True,
            timeout=600,
            check=False,
        )

    def ask(self, model, requests, **settings):
        """The replies, which may hold an "error"."""
        finished = self.run_driver(model, requests, **settings)
        self.assertEqual(finished.returncode, 0, finished.stderr.decode())
        replies = [json.loads(line) for line in finished.stdout.splitlines()]
        self.assertEqual(len(replies), len(requests))
        return replies

    def assert_same(self, actual, expected, label=""):
        """For long lists and strings, on which assertEqual takes minutes to make its report."""
        if actual != expected:
            pairs = zip(actual, expected, strict=False)
            at = next((i for i, (a, b) in enumerate(pairs) if a != b), len(actual))
            near = slice(max(at - 20, 0), at + 20)
            self.fail(f"{label!r:.200} at {at}: {actual[near]!r} is not {expected[near]!r}")

    def peer(self, folder):
        """Folders with the same files share one, since Qwen's takes a second to load."""
        self.require_peer_tokenizers()
        from transformers import AutoTokenizer

        paths = [*folder.rglob("*.json"), *folder.rglob("*.txt"), *folder.rglob("*.jinja")]
        files = frozenset((path.relative_to(folder), path.read_bytes()) for path in paths)
        if files not in LOADED_PEERS:
            LOADED_PEERS[files] = AutoTokenizer.from_pretrained(folder)
        return LOADED_PEERS[files]

    def qwen(self, name="qwen3-tokenizer"):
        """Qwen2.5 and Qwen3 share a vocabulary, and differ in their tokenizer_config.json."""
        models = self.shared("finetuning/models")
        folder = self.folder / name
        folder.mkdir(exist_ok=True)
        for file in ("vocab.json", "merges.txt"):
            shutil.copyfile(models / "qwen3-0.6b-base" / file, folder / file)
        shutil.copyfile(models / name / "tokenizer_config.json", folder / "tokenizer_config.json")
        return folder

    def smollm2(self):
        home = Path(os.environ.get("HF_HOME", Path.home() / ".cache" / "huggingface"))
        pattern = "hub/models--HuggingFaceTB--SmolLM2-135M-Instruct/snapshots/*/tokenizer.json"
        found = next(home.glob(pattern), None)
        if found is None:
            self.skip_aloud("SmolLM2-135M-Instruct is not in the Hugging Face cache")
        return found.parent

    def llama(self):
        self.require_peer_tokenizers()
        return write_files(self.folder / "llama", llama_files())

    def taubench(self):
        lines = self.shared("finetuning/chat/taubench_airline.messages.jsonl").read_bytes()
        return [json.loads(line)["messages"] for line in lines.splitlines()]
