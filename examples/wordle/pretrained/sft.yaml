# As in prime-rl's Wordle example for Qwen3-1.7B.
steps: 20
batch-tokens: 65536
max-length: 1024
lr: 1e-5
