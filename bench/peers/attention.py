"""Causal attention, forward and backward, over sequences of one length, with Qwen3-1.7B's heads in
bf16. On a GPU it is cuDNN's."""

import argparse
from functools import partial

import torch
from ceilings import attention_step, repeated
from common import DEVICE, add_timing_options, report, rounds
from torch.nn.attention import SDPBackend, sdpa_kernel

QUERY_HEADS, KEY_HEADS, HEAD_SIZE = 16, 8, 128
REPEATS = 100 if DEVICE == "cuda" else 1  # between waits for the device


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=16384)
    parser.add_argument("--length", type=int, default=2048)
    add_timing_options(parser, steps=5)
    args = parser.parse_args()

    batch = args.tokens // args.length
    q, k, v = (
        torch.randn(batch, heads, args.length, HEAD_SIZE, device=DEVICE).bfloat16().requires_grad_()
        for heads in (QUERY_HEADS, KEY_HEADS, KEY_HEADS)
    )
    step = repeated(partial(attention_step, q, k, v, torch.randn_like(q)), REPEATS)
    pairs = batch * args.length * (args.length + 1) / 2
    flops = REPEATS * 3.5 * 4 * pairs * QUERY_HEADS * HEAD_SIZE  # backward is 2.5 times forward
    backend = SDPBackend.CUDNN_ATTENTION if DEVICE == "cuda" else SDPBackend.FLASH_ATTENTION
    with sdpa_kernel(backend):
        for timing in rounds(step, args):
            report(**vars(args), **timing, tflops=flops / timing["step_ms"] / 1e9)


if __name__ == "__main__":
    main()
