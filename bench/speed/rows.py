"""The work that is timed, what it is held against, and the targets."""

from dataclasses import dataclass

from translation import RECIPE

from speed.sides import Attention, Given, Launch, Peer, Side, Training, UnevenTranslation

ATTENTION_TOKENS = 16384
MIXED_SPREAD = 0.8
VOCABULARY_SIZE = 32768
TINY_VOCABULARY_SIZE = 64


@dataclass(frozen=True)
class Row:
    name: str
    work: str
    ours: Side
    peers: tuple[Side, ...]  # the fastest counts
    target: float
    device: str = "cuda"
    precision: str = "bf16"  # whose sustained product gives the floor
    unit: str = "tokens/s"  # of "s", less is better
    memory_target: float | None = None
    card: str = ""  # that the row's peer was measured on, if not here


@dataclass(frozen=True)
class Sizes:
    """Makes the sides, at their real sizes or, for a trial, at tiny ones and never compiled."""

    is_tiny: bool

    def sft_command(self, model: str, batch: int, length: int, precision: str) -> str:
        model, batch, length = ("tiny", 2, 32) if self.is_tiny else (model, batch, length)
        return (
            f"sft --preset {model} --synthetic --no-save --precision {precision} "
            f"--max-length {length} --batch-tokens {batch * length} --steps"
        )

    def sft(self, model: str, batch: int, length: int, precision: str, step_s: float) -> Training:
        return Training(self.sft_command(model, batch, length, precision), step_s)

    def sft_peer(self, mode: str, model: str, batch: int, length: int, flags: str = "") -> Peer:
        if self.is_tiny:
            mode, model, batch, length = "eager", "tiny", 2, 32
        shape = f"--model {model} --batch {batch} --length {length}"
        return Peer(f"{mode} PyTorch", f"sft.py --mode {mode} {shape} {flags}")

    def translation_flags(self, tokens: int, precision: str) -> str:
        tiny = "--max-tokens 64 --encoder-layers 1 --decoder-layers 1"
        size = tiny if self.is_tiny else f"--max-tokens {tokens}"
        return f"{RECIPE} {size} --precision {precision} --max-update"

    def translation(self, tokens: int, precision: str, step_s: float) -> Training:
        data = f"--synthetic --synthetic-vocab {self.vocabulary_size()}"
        return Training(f"mt train {data} {self.translation_flags(tokens, precision)}", step_s)

    def uneven(self, tokens: int, precision: str, step_s: float) -> UnevenTranslation:
        flags = self.translation_flags(tokens, precision)
        return UnevenTranslation(flags, self.vocabulary_size(), step_s)

    def translation_peer(self, mode: str, tokens: int, precision: str) -> Peer:
        mode, size = ("eager", "64 --layers 1") if self.is_tiny else (mode, tokens)
        flags = f"--precision {precision} --vocab {self.vocabulary_size()} --max-tokens {size}"
        return Peer(f"{mode} PyTorch", f"translate.py --mode {mode} {flags}")

    def vocabulary_size(self) -> int:
        return TINY_VOCABULARY_SIZE if self.is_tiny else VOCABULARY_SIZE

    def attention(self, length: int, spread: float) -> Attention:
        return Attention(*((64, 16) if self.is_tiny else (ATTENTION_TOKENS, length)), spread)

    def attention_peer(self, length: int) -> Peer:
        even = self.attention(length, 0)
        name = "PyTorch" if self.is_tiny else "cuDNN"
        return Peer(name, f"attention.py --tokens {even.tokens} --length {even.length}", "tflops")


def fine_tuning_rows(sizes: Sizes) -> list[Row]:
    def compiled(name: str, model: str, precision: str, step_s: float, **targets: float) -> Row:
        ours = sizes.sft(model, 8, 2048, precision, step_s)
        peer = sizes.sft_peer("compiled", model, 8, 2048)
        return Row(
            name, f"{model}, 8 x 2048, {precision}", ours, (peer,), precision=precision, **targets
        )

    def published(name: str, precision: str, rate: float) -> Row:
        ours = sizes.sft("qwen2.5-1.5b", 512, 1024, precision, 512 * 1024 / rate)
        work = f"qwen2.5-1.5b, 512 x 1024, {precision}"
        peer = Given("llmq, published", rate)
        return Row(name, work, ours, (peer,), 1.0, precision=precision, card="H100")

    launch = Launch(sizes.sft_command("qwen3-1.7b", 8, 2048, "bf16") + " 1")
    return [
        compiled("qwen3-1.7b", "qwen3-1.7b", "bf16", 0.32, target=1.10, memory_target=0.9),
        compiled("qwen3-1.7b-fp8", "qwen3-1.7b", "fp8", 0.23, target=1.40),
        compiled("qwen3-0.6b", "qwen3-0.6b", "bf16", 0.135, target=1.12),
        published("qwen2.5-1.5b", "bf16", 59_000),
        published("qwen2.5-1.5b-fp8", "fp8", 73_000),
        Row(
            "launch",
            "qwen3-1.7b, to the end of one step",
            launch,
            (Given("limit", 5),),
            1.0,
            unit="s",
        ),
    ]


def attention_rows(sizes: Sizes) -> list[Row]:
    kinds = (("", "", 0, 0.95), ("-mixed", "about ", MIXED_SPREAD, 0.85))
    return [
        Row(
            f"attention-{length}{ending}",
            f"causal attention, forward and backward, lengths of {about}{length}",
            sizes.attention(length, spread),
            (sizes.attention_peer(length),),
            target,
            unit="TFLOP/s",
        )
        for length in (512, 2048, 8192)
        for ending, about, spread, target in kinds
    ]


def translation_rows(sizes: Sizes) -> list[Row]:
    rows = []
    for tokens, step_s in ((2560, 0.0038), (16384, 0.013)):
        name, work = f"transformer-{tokens}", f"Transformer base, {tokens} tokens, fp16"
        even, uneven = (
            sizes.translation(tokens, "fp16", step_s),
            sizes.uneven(tokens, "fp16", step_s),
        )
        peer = sizes.translation_peer("compiled", tokens, "bf16")
        rows += [
            Row(name, work, even, (peer,), 1.4, precision="fp16"),
            Row(f"{name}-uneven", f"{work}, real lengths", uneven, (even,), 0.85, precision="fp16"),
        ]
    return rows


def cpu_rows(sizes: Sizes) -> list[Row]:
    modes = ("eager", "compiled")
    common = {"target": 1.3, "device": "cpu", "precision": "fp32"}
    return [
        Row(
            "cpu-smollm2-135m",
            "smollm2-135m, 4 x 512, fp32",
            sizes.sft("smollm2-135m", 4, 512, "fp32", 10),
            tuple(sizes.sft_peer(mode, "smollm2-135m", 4, 512, "--fp32") for mode in modes),
            **common,
        ),
        Row(
            "cpu-transformer",
            "Transformer base, 2560 tokens, fp32",
            sizes.translation(2560, "fp32", 5.5),
            tuple(sizes.translation_peer(mode, 2560, "fp32") for mode in modes),
            **common,
        ),
    ]


def all_rows(is_tiny: bool) -> list[Row]:
    sizes = Sizes(is_tiny)
    families = (fine_tuning_rows, attention_rows, translation_rows, cpu_rows)
    return [row for family in families for row in family(sizes)]
