title: A table of step costs
applies_to: [costs]

measurements:
  training_runs: [costs.points, costs.longest_context, costs.decode_step, costs.prefill_step,
                  costs.fit.ttft_error, costs.fit.tpot_error, costs.fit.e2e_error,
                  costs.fit.unmatched]

thresholds:
  costs.points:
    min: 1
    source: "assay: an empty table predicts nothing"
    cause: No step could be timed.
    next_step: Raise the engine's limits.
  costs.fit.*_error:
    max: 15
    severity: warn
    source: "assay: a table that misses its own replay will miss others by more"
    cause: The limits given are not the server's, it schedules in another way, or its machine was busy.
    next_step: Give the server's --kv-blocks, --max-num-seqs and --max-num-batched-tokens.
  costs.fit.unmatched:
    max: 0
    severity: warn
    source: "assay: the fit takes the server to have served every request"
    cause: Requests failed in the replay, or it was cut short.
    next_step: Fit to a replay that passed.
