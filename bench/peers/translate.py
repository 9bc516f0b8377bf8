"""Training steps of a transformer_wmt_en_de-sized model in PyTorch, on random tokens.

Every sentence has the same length, so nothing is padded and one CUDA graph serves every step: the
best case for PyTorch, which real batches don't reach. Tokens are target tokens, as in fairseq's
wps.

eager:    autocast, fused Adam.
compiled: torch.compile on each layer and on the loss, and the whole step as one CUDA graph.
"""

import argparse

import torch
import torch.nn.functional as F
from common import DEVICE, add_timing_options, keep_freed_memory, median_seconds, report, rounds
from torch import nn

VOCAB, WIDTH, HEADS, FFN, LAYERS, DROPOUT = 32768, 512, 8, 2048, 6, 0.3


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.q, self.kv, self.out = (
            nn.Linear(WIDTH, WIDTH),
            nn.Linear(WIDTH, 2 * WIDTH),
            nn.Linear(WIDTH, WIDTH),
        )

    def forward(self, x: torch.Tensor, memory: torch.Tensor, causal: bool) -> torch.Tensor:
        q, k, v = (
            t.unflatten(2, (HEADS, -1)).transpose(1, 2)
            for t in (self.q(x), *self.kv(memory).chunk(2, -1))
        )
        return self.out(
            F.scaled_dot_product_attention(q, k, v, is_causal=causal).transpose(1, 2).flatten(2)
        )


class Layer(nn.Module):
    def __init__(self, decoder: bool) -> None:
        super().__init__()
        self.own, self.cross = Attention(), Attention() if decoder else None
        self.ffn = nn.Sequential(nn.Linear(WIDTH, FFN), nn.ReLU(), nn.Linear(FFN, WIDTH))
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(3 if decoder else 2))

    def forward(self, x: torch.Tensor, memory: torch.Tensor | None = None) -> torch.Tensor:
        x = self.norms[0](x + F.dropout(self.own(x, x, self.cross is not None), DROPOUT))
        if self.cross is not None:
            x = self.norms[1](x + F.dropout(self.cross(x, memory, False), DROPOUT))
        return self.norms[-1](x + F.dropout(self.ffn(x), DROPOUT))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mode", choices=("eager", "compiled"), default="eager")
    parser.add_argument("--precision", choices=("fp32", "tf32", "bf16"), default="bf16")
    parser.add_argument("--max-tokens", type=int, default=2560)
    parser.add_argument("--length", type=int, default=32)
    parser.add_argument("--layers", type=int, default=LAYERS, help="on each side")
    parser.add_argument("--vocab", type=int, default=VOCAB)
    add_timing_options(parser, steps=30)
    args = parser.parse_args()
    if DEVICE == "cpu":
        keep_freed_memory()
    torch.backends.cuda.matmul.allow_tf32 = args.precision == "tf32"
    graphed = args.mode == "compiled" and DEVICE == "cuda"

    with torch.device(DEVICE):
        source_embed, target_embed = (nn.Embedding(args.vocab, WIDTH) for _ in range(2))
        encoder, decoder = (
            nn.ModuleList(Layer(d) for _ in range(args.layers)) for d in (False, True)
        )
        positions = torch.randn(args.length, WIDTH)
        source, previous, target = torch.randint(
            args.vocab, (3, args.max_tokens // args.length, args.length)
        )
    for table in (source_embed, target_embed):
        nn.init.normal_(table.weight, std=WIDTH**-0.5)
    parameters = nn.ModuleList((source_embed, target_embed, encoder, decoder)).parameters()
    optimizer = torch.optim.AdamW(
        parameters, 5e-4, (0.9, 0.98), weight_decay=1e-4, fused=True, capturable=graphed
    )

    def head_loss(x: torch.Tensor) -> torch.Tensor:
        return F.cross_entropy(
            F.linear(x, target_embed.weight).flatten(0, 1).float(),
            target.flatten(),
            label_smoothing=0.1,
        )

    if args.mode == "compiled":
        for layer in (*encoder, *decoder):
            layer.compile()
        head_loss = torch.compile(head_loss)

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast(
            DEVICE, torch.bfloat16, enabled=args.precision == "bf16", cache_enabled=False
        ):
            memory = F.dropout(source_embed(source) * WIDTH**0.5 + positions, DROPOUT)
            for layer in encoder:
                memory = layer(memory)
            x = F.dropout(target_embed(previous) * WIDTH**0.5 + positions, DROPOUT)
            for layer in decoder:
                x = layer(x, memory)
            loss = head_loss(x)
        loss.backward()
        optimizer.step()

    if graphed:
        with torch.cuda.stream(torch.cuda.Stream()):
            median_seconds(step, 2, 1)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            step()
        step = graph.replay

    for timing in rounds(step, args):
        report(**vars(args), **timing, tokens_per_s=1e3 * target.numel() / timing["step_ms"])


if __name__ == "__main__":
    main()
