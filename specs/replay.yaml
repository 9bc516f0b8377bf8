title: Replaying a trace against a server
applies_to: [server]

measurements:
  training_runs: [replay.send_lag.p50, replay.send_lag.p99, replay.send_lag.max, replay.sent,
                  replay.most_streams, replay.synthetic_prompts, replay.cache_emptied,
                  replay.ideal_hit_ratio, replay.excess_hit_ratio, replay.prefilled_tokens,
                  replay.fill_time, server.kv_tokens, server.kv_blocks, server.most_running,
                  server.most_waiting, server.most_kv_usage, server.prompt_tokens,
                  server.cached_tokens, server.output_tokens, server.preemptions]

thresholds:
  replay.send_lag.p99:
    max: 50
    source: "assay: a client that sends late smooths the bursts that make a queue"
    cause: The client had too little of a core, so the server did not get the trace's load.
    next_step: Replay from an idle core, or from another machine.
  replay.excess_hit_ratio:
    max: 0.01
    severity: warn
    source: "assay: a cold cache can serve no more than the trace's own requests share"
    cause: The server had these prompts cached from an earlier run, so TTFT is too good.
    next_step: Give --prefix-cache reset, or another --seed, or start the server again.
  replay.prefilled_tokens:
    max: 0
    source: "assay: a run in which prefill ran is not decode-only"
    cause: The server evicted prompts between the filling of its cache and their turn.
    next_step: Give the server a larger KV cache, or pair a shorter window or a lower rho.
