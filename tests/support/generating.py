"""Runs of `assay generate`, and a small model with a tokenizer that needs no library to make."""

import array
import json
import math
import random

from harness import AssayTest, write_files

TEMPLATE = (
    "{% for message in messages %}<|start|>{{ message.role }}\n{{ message.content }}<|end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
START, END = 256, 257
VOCABULARY_SIZE = 258


def byte_symbols():
    """GPT-2's alphabet: a printable byte stands for itself, and the others for 256 and up."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in printable]
    return [chr(byte if byte in printable else 256 + others.index(byte)) for byte in range(256)]


def write_byte_tokenizer(folder):
    """An id below 256 is that byte."""
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}
    flags = {"special": True} | dict.fromkeys(("normalized", "lstrip", "rstrip"), False)
    vocabulary = {symbol: byte for byte, symbol in enumerate(byte_symbols())}
    tokenizer = {
        "added_tokens": [
            {"id": START, "content": "<|start|>", **flags},
            {"id": END, "content": "<|end|>", **flags},
        ],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
    }
    config = {"eos_token": "<|end|>", "chat_template": TEMPLATE}
    files = {"tokenizer.json": json.dumps(tokenizer), "tokenizer_config.json": json.dumps(config)}
    return write_files(folder, files)


def write_small_model(folder, vocabulary_size=VOCABULARY_SIZE, width=32):
    """A Llama of one layer, with random weights."""
    draw = random.Random(0)
    shapes = {"model.embed_tokens": [vocabulary_size, width], "lm_head": [vocabulary_size, width]}
    shapes |= {f"model.layers.0.self_attn.{name}_proj": [width, width] for name in "qkvo"}
    shapes |= {f"model.layers.0.mlp.{name}_proj": [width, width] for name in ("gate", "up", "down")}
    norms = ["layers.0.input_layernorm", "layers.0.post_attention_layernorm", "norm"]
    shapes |= {f"model.{name}": [width] for name in norms}
    header, values = {}, array.array("f")
    for name, shape in shapes.items():
        start = 4 * len(values)
        values.extend(draw.gauss(len(shape) == 1, 0.3) for _ in range(math.prod(shape)))
        offsets = [start, 4 * len(values)]
        header[f"{name}.weight"] = {"dtype": "F32", "shape": shape, "data_offsets": offsets}
    config = {"model_type": "llama", "vocab_size": vocabulary_size, "eos_token_id": END}
    config |= {"hidden_size": width, "intermediate_size": width, "num_hidden_layers": 1}
    config |= {"num_attention_heads": 1, "max_position_embeddings": 1 << 17}
    encoded = json.dumps(header).encode()
    weights = len(encoded).to_bytes(8, "little") + encoded + values.tobytes()
    write_files(folder, {"config.json": json.dumps(config), "model.safetensors": weights})
    return write_byte_tokenizer(folder)


def text_of(ids):
    return bytes(token for token in ids if token < 256).decode(errors="replace")


class GenerateTest(AssayTest):
    device = "cpu"

    def generate(self, rows, *words, status=0):
        """The run, with its output's `rows`."""
        path = self.write("prompts.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
        run = self.assay(
            "generate", "--device", self.device, "--input", path, *words, status=status
        )
        output = run.folder / "generations.jsonl"
        run.rows = list(map(json.loads, output.read_bytes().splitlines())) if status == 0 else None
        return run
