"""llama.cpp's server, and a model for it that needs no library to make."""

import array
import math
import os
import random
import shutil
import struct

SERVER = os.environ.get("LLAMA_SERVER") or shutil.which("llama-server")
WIDTH, VOCABULARY_SIZE = 64, 512

# The same model, as assay reads it.
CONFIG = {
    "model_type": "llama",
    "vocab_size": VOCABULARY_SIZE,
    "hidden_size": WIDTH,
    "intermediate_size": WIDTH,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "max_position_embeddings": 4096,
}

# GGUF's numbers for the types of its metadata, and the alignment of its tensors.
TYPES = {int: 4, float: 6, str: 8, list: 9}
ALIGNMENT = 32


def server_words(test, port, *words):
    """Skips the test without llama-server. The server has four slots of 256 tokens."""
    if not SERVER:
        test.skip_aloud("llama-server is not on the PATH, and LLAMA_SERVER does not name it")
    model = write_gguf(test.folder / "model.gguf")
    place = ["--host", "127.0.0.1", "--port", port, "--offline"]
    sizes = ["--ctx-size", 1024, "--parallel", 4, "--threads", 1]
    return list(map(str, [SERVER, "--model", model, *place, *sizes, *words]))


def encode(value):
    if isinstance(value, str):
        return struct.pack("<Q", len(value.encode())) + value.encode()
    if isinstance(value, list):
        return struct.pack("<IQ", TYPES[type(value[0])], len(value)) + b"".join(map(encode, value))
    return struct.pack("<I" if isinstance(value, int) else "<f", value)


def write_gguf(path):
    """A Llama of one layer, with random weights. Every token is a whole word."""
    words = [f"\u2581w{number}" for number in range(VOCABULARY_SIZE - 4)]
    metadata = {
        "general.architecture": "llama",
        "llama.context_length": CONFIG["max_position_embeddings"],
        "llama.embedding_length": WIDTH,
        "llama.feed_forward_length": WIDTH,
        "llama.block_count": 1,
        "llama.attention.head_count": 1,
        "llama.attention.layer_norm_rms_epsilon": 1e-5,
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": ["<unk>", "<s>", "</s>", "\n", *words],
    }
    shapes = {name: [WIDTH, VOCABULARY_SIZE] for name in ("token_embd", "output")}
    shapes |= {f"blk.0.attn_{name}": [WIDTH, WIDTH] for name in ("q", "k", "v", "output")}
    shapes |= {f"blk.0.ffn_{name}": [WIDTH, WIDTH] for name in ("gate", "up", "down")}
    shapes |= {name: [WIDTH] for name in ("blk.0.attn_norm", "blk.0.ffn_norm", "output_norm")}

    header = b"GGUF" + struct.pack("<IQQ", 3, len(shapes), len(metadata))
    for key, value in metadata.items():
        header += encode(key) + encode(TYPES[type(value)]) + encode(value)
    values, draw = array.array("f"), random.Random(0)
    for name, shape in shapes.items():
        header += encode(f"{name}.weight") + encode(len(shape))
        header += struct.pack(f"<{len(shape)}QIQ", *shape, 0, 4 * len(values))
        values.extend(draw.gauss(len(shape) == 1, 0.1) for _ in range(math.prod(shape)))
    path.write_bytes(header + bytes(-len(header) % ALIGNMENT) + values.tobytes())
    return path
