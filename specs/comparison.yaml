title: A simulation against a real run
applies_to: [prediction]

measurements:
  training_runs: [compare.ttft.mean.error, compare.ttft.p50.error, compare.ttft.p90.error,
                  compare.ttft.p99.error, compare.ttft.request_error, compare.tpot.mean.error,
                  compare.tpot.p50.error, compare.tpot.p90.error, compare.tpot.p99.error,
                  compare.tpot.request_error, compare.e2e.mean.error, compare.e2e.p50.error,
                  compare.e2e.p90.error, compare.e2e.p99.error, compare.e2e.request_error,
                  compare.hit_ratio.error, compare.requests, compare.unmatched,
                  compare.digests_agree]

thresholds:
  compare.*error:
    cause: The table of costs, or the limits that were simulated, are not this server's.
    next_step: Look for the worst requests in errors.csv, and for warnings in the simulation.
  compare.ttft.p50.error: {min: -10, max: 10, source: "assay: what it asks of its own simulator"}
  compare.e2e.p50.error: {min: -5, max: 5, source: "assay: what it asks of its own simulator"}
  compare.ttft.mean.error: {min: -15, max: 15, source: "BLIS's calibration target for TTFT"}
  compare.tpot.mean.error: {min: -10, max: 10, source: "assay: twice its limit on the median"}
  compare.e2e.mean.error: {min: -10, max: 10, source: "assay: twice its limit on the median"}
  compare.ttft.request_error:
    max: 15
    source: "assay: its limit on the mean, so that errors cannot cancel"
  compare.e2e.request_error:
    max: 10
    source: "assay: its limit on the mean, so that errors cannot cancel"
  compare.hit_ratio.error:
    min: -5
    max: 5
    source: "BLIS's calibration target"
    cause: The server's cache was not empty, or has another size or block size.
    next_step: Simulate with --from-replay, and replay against a server that has just started.
  compare.requests:
    min: 1
    source: "assay: with no request in common there is nothing to compare"
    cause: The real run's requests failed.
    next_step: Replay again.
  compare.unmatched:
    max: 0
    source: "assay: errors on the requests that survived say little of the others"
    cause: Requests failed in one run, or it was cut short.
    next_step: Read its requests.csv, and run it again.
  compare.digests_agree:
    min: 1
    severity: warn
    source: "assay: equal lengths do not show that the prompts shared the same prefixes"
    cause: A run by another tool carries no digest, so lengths were compared instead.
    next_step: For Frontier, keep its config.json beside its results, and its paired trace in place.
