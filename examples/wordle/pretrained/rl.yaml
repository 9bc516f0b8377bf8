# As in prime-rl's Wordle example for Qwen3-1.7B.
steps: 100
groups: 32
group-size: 16
lr: 1e-6
max-new-tokens: 1024
max-length: 4096
