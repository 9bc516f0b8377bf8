trace: trace.jsonl
criteria: criteria.yaml
canary: {length: 0.3, rho: 1}
replay: {allow-synthetic-prompts: true, spec: limits.yaml, warm-up: 1}
deployments:
  - name: one
    url: URL
    rho: [1]
    simulate: {model-config: qwen3-1.7b, gpu: h100-sxm}
