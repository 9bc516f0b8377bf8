# Enough to learn the protocol and most of the words, and to win about half of the games.
steps: 1500
batch-tokens: 16384
max-length: 1024
lr: 2e-3
warmup-steps: 100
schedule: linear
beta2: 0.95
weight-decay: 0.1
