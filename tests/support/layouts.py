"""Holding a run on several ranks to the same run on one, with nothing but Python's own library."""

import array
import json
import math
import random

from harness import write_files
from ranks import OnRanks
from training import random_samples, read_fp32_tensors, steps_of

# No size is round, so that shards end inside rows and inside tensors, and some are padded.
CONFIG = {
    "model_type": "llama",
    "vocab_size": 200,
    "hidden_size": 40,
    "intermediate_size": 96,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 4,
    "head_dim": 32,
    "max_position_embeddings": 8192,
    "attention_bias": True,
    "tie_word_embeddings": False,
}
NOISE_LENGTH = 10007  # a prime, so that rows do not repeat where it does
UNEVEN_LENGTHS = [60, 7, 33, 64, 3, 50, 15, 64, 41, 17, 22, 25, 9, 5, 38, 12, 57]


def shapes_of(config):
    """Of a Llama's tensors, by their names in transformers."""
    width, inner = config["hidden_size"], config["intermediate_size"]
    queries = config["num_attention_heads"] * config["head_dim"]
    keys = config["num_key_value_heads"] * config["head_dim"]
    attention = {"q": [queries, width], "k": [keys, width], "v": [keys, width]}
    attention["o"] = [width, queries]
    mlp = {"gate": [inner, width], "up": [inner, width], "down": [width, inner]}
    shapes = {"model.embed_tokens.weight": [config["vocab_size"], width]}
    for layer in range(config["num_hidden_layers"]):
        prefix = f"model.layers.{layer}"
        for name, shape in attention.items():
            shapes[f"{prefix}.self_attn.{name}_proj.weight"] = shape
            if config["attention_bias"]:
                shapes[f"{prefix}.self_attn.{name}_proj.bias"] = shape[:1]
        shapes |= {f"{prefix}.mlp.{name}_proj.weight": shape for name, shape in mlp.items()}
        if config.get("mlp_bias"):
            shapes |= {f"{prefix}.mlp.{name}_proj.bias": shape[:1] for name, shape in mlp.items()}
        shapes |= {
            f"{prefix}.{name}_layernorm.weight": [width] for name in ("input", "post_attention")
        }
    shapes["model.norm.weight"] = [width]
    if not config["tie_word_embeddings"]:
        shapes["lm_head.weight"] = [config["vocab_size"], width]
    return shapes


def write_model(folder, config=CONFIG, seed=0):
    """A Llama's folder, with random weights in fp32."""
    draw = random.Random(seed)
    noise = array.array("f", (draw.uniform(-0.15, 0.15) for _ in range(NOISE_LENGTH)))
    header, values = {}, array.array("f")
    for name, shape in shapes_of(config).items():
        start, first, count = 4 * len(values), draw.randrange(NOISE_LENGTH), math.prod(shape)
        drawn = (noise * (2 + count // NOISE_LENGTH))[first : first + count]
        values.extend([1 + value for value in drawn] if "norm" in name else drawn)
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [start, 4 * len(values)]}
    text = json.dumps(header).encode()
    weights = len(text).to_bytes(8, "little") + text + values.tobytes()
    return write_files(folder, {"config.json": json.dumps(config), "model.safetensors": weights})


def evaluations_of(run):
    lines = map(json.loads, (run.folder / "metrics.jsonl").read_text().splitlines())
    return [line for line in lines if "eval_loss" in line]


def weights_of(run):
    """Of its model or its adapter, saved in fp32."""
    patterns = ("model/*.safetensors", "models/checkpoint_last/*.safetensors")
    (path,) = (path for pattern in patterns for path in run.folder.glob(pattern))
    return read_fp32_tensors(path)


class LayoutCases(OnRanks):
    """Mix it in before a TrainingTest or an MtTrainingTest."""

    def uneven_job(self, config=CONFIG):
        """The words of `assay sft` for 20 steps of three rows. An epoch's last step has one row,
        and there are three held-out samples, so some of four ranks are left with nothing."""
        size = config["vocab_size"]
        held_out = self.data_file(random_samples([40, 9, 21], size, seed=1), "held-out.jsonl")
        words = ["--model", write_model(self.folder / "model", config), "--steps", 20, "--lr", 1e-3]
        words += ["--data", self.data_file(random_samples(UNEVEN_LENGTHS, size))]
        words += ["--max-length", 64, "--batch-tokens", 192, "--packing", "greedy", "--no-shuffle"]
        return [*words, "--eval-data", held_out, "--weight-decay", 0.1, "--save-dtype", "fp32"]

    def sft_on(self, rank_count, *words, status=0):
        self.on_ranks(rank_count)
        return self.sft(*words, status=status)

    def train_on(self, rank_count, *words, status=0):
        self.on_ranks(rank_count)
        return self.train(*words, status=status)

    def assert_same_figures(self, run, reference, tolerance=1e-4):
        """Of every step and evaluation: the same data, losses and gradient norms."""
        lines = [steps_of(one) + evaluations_of(one) for one in (run, reference)]
        self.assertTrue(lines[1])
        for line, expected in zip(*lines, strict=True):
            for key in expected.keys() & {
                "step",
                "samples",
                "tokens",
                "supervised_tokens",
                "flops",
            }:
                self.assertEqual(line[key], expected[key], f"{key} in {line}")
            for key in expected.keys() & {"loss", "eval_loss"}:
                self.assertAlmostEqual(line[key], expected[key], delta=tolerance, msg=line)
            if "grad_norm" in expected:
                ratio = line["grad_norm"] / expected["grad_norm"]
                self.assertAlmostEqual(ratio, 1, delta=tolerance, msg=line)

    def assert_same_training(self, run, reference, tolerance=1e-4):
        """The same figures, and every weight within the tolerance."""
        self.assert_same_figures(run, reference, tolerance)
        weights, expected = weights_of(run), weights_of(reference)
        self.assertEqual(weights.keys(), expected.keys())
        for name, values in weights.items():
            gaps = [abs(one - other) for one, other in zip(values, expected[name], strict=True)]
            self.assertTrue(all(gap <= tolerance for gap in gaps), f"{name} is {max(gaps)} off")
