# How much of Mooncake's conversation traffic do one and two GPUs take, and can the simulator be
# believed for them? docs/replaying.md explains each key. Paths start from this file's folder.
#
#   assay trace campaign campaign.yaml --out study --stop-after calibration
#   assay trace campaign campaign.yaml --out study --resume

trace: conversation_trace.jsonl
criteria: campaign-criteria.yaml

# Flags of the trace commands. A deployment's own go over these.
window: {length: 20m}
pair: {max-total-tokens: 32768, drop-long: true}
canary: {length: 2m}
replay: {allow-synthetic-prompts: true, warm-up: 16, slo-ttft-ms: 5000, slo-tpot-ms: 100}
simulate: {model-config: qwen3-8b, max-num-seqs: 256, max-num-batched-tokens: 8192}

deployments:
  # With neither `profile` nor `costs`, step costs are fitted to the calibration window's replay.
  - name: vllm-tp1
    url: http://127.0.0.1:8001
    start: >-
      VLLM_SERVER_DEV_MODE=1 vllm serve Qwen/Qwen3-8B --host 127.0.0.1 --port 8001
      --max-model-len 32768 --max-num-seqs 256 --max-num-batched-tokens 8192
      --enable-prompt-tokens-details
    rho: [0.1, 0.2, 0.4]

  # This start command leaves a container behind, so a stop command must end it.
  - name: vllm-tp2
    url: http://127.0.0.1:8002
    start: >-
      docker run --detach --rm --name campaign-tp2 --gpus all --ipc host -p 127.0.0.1:8002:8000
      -e VLLM_SERVER_DEV_MODE=1 vllm/vllm-openai --model Qwen/Qwen3-8B --tensor-parallel-size 2
      --max-model-len 32768 --max-num-seqs 256 --max-num-batched-tokens 8192
      --enable-prompt-tokens-details
    stop: docker stop campaign-tp2
    start-timeout: 30m
    rho: [0.2, 0.4, 0.8]
    simulate: {tp: 2}

  # Our own engine's costs are measured on the device, so nothing is fitted.
  - name: assay
    url: http://127.0.0.1:8003
    start: assay serve --preset qwen3-8b --port 8003 --max-model-len 32768 --max-num-seqs 256
    profile: {preset: qwen3-8b, max-model-len: 32768, max-num-seqs: 256}
    rho: [0.1, 0.2, 0.4]
