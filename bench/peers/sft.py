"""Full fine-tuning steps in PyTorch, on random weights and tokens, every token supervised.

eager:    transformers as it comes: fp32 weights, bf16 autocast, fused AdamW.
compiled: the same with torch.compile on each block and on the loss, and cuDNN attention.
"""

import argparse

import torch
import torch.nn.functional as F
from common import DEVICE, add_timing_options, keep_freed_memory, report, rounds
from transformers import AutoModelForCausalLM, LlamaConfig, Qwen2Config, Qwen3Config


def qwen3(hidden: int, mlp: int) -> Qwen3Config:
    return Qwen3Config(
        vocab_size=151936,
        hidden_size=hidden,
        intermediate_size=mlp,
        num_hidden_layers=28,
        num_attention_heads=16,
        num_key_value_heads=8,
        head_dim=128,
        tie_word_embeddings=True,
    )


MODELS = {
    "qwen3-1.7b": lambda: qwen3(2048, 6144),
    "qwen3-0.6b": lambda: qwen3(1024, 3072),
    "qwen2.5-1.5b": lambda: Qwen2Config(
        vocab_size=151936,
        hidden_size=1536,
        intermediate_size=8960,
        num_hidden_layers=28,
        num_attention_heads=12,
        num_key_value_heads=2,
        tie_word_embeddings=True,
    ),
    "smollm2-135m": lambda: LlamaConfig(
        vocab_size=49152,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=30,
        num_attention_heads=9,
        num_key_value_heads=3,
        tie_word_embeddings=True,
    ),
    "tiny": lambda: Qwen3Config(
        vocab_size=1024,
        hidden_size=128,
        intermediate_size=384,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        head_dim=32,
        tie_word_embeddings=True,
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=MODELS, default="qwen3-1.7b")
    parser.add_argument("--mode", choices=("eager", "compiled"), default="eager")
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--length", type=int, default=2048)
    parser.add_argument("--fp32", action="store_true", help="no autocast")
    add_timing_options(parser, steps=12)
    args = parser.parse_args()
    if DEVICE == "cpu":
        keep_freed_memory()

    config = MODELS[args.model]()
    with torch.device(DEVICE):
        model = AutoModelForCausalLM.from_config(config, attn_implementation="sdpa").train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)

    def head_loss(hidden: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return F.cross_entropy(model.lm_head(hidden).flatten(0, 1).float(), targets.flatten())

    if args.mode == "compiled":
        if DEVICE == "cuda":
            torch.backends.cuda.enable_flash_sdp(False)
            torch.backends.cuda.enable_mem_efficient_sdp(False)
        for block in model.model.layers:
            block.compile()
        head_loss = torch.compile(head_loss)

    def step() -> None:
        tokens = torch.randint(config.vocab_size, (args.batch, args.length + 1), device=DEVICE)
        with torch.autocast(DEVICE, torch.bfloat16, enabled=not args.fp32):
            hidden = model.model(input_ids=tokens[:, :-1], use_cache=False).last_hidden_state
            loss = head_loss(hidden, tokens[:, 1:])
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        optimizer.step()
        optimizer.zero_grad()

    for timing in rounds(step, args):
        rate = 1e3 * args.batch * args.length / timing["step_ms"]
        report(**vars(args), **timing, tokens_per_s=rate)


if __name__ == "__main__":
    main()
