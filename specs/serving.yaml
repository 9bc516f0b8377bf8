title: Serving a trace, on a server or in the simulator
applies_to: [server, simulation]

measurements:
  training_runs: [serve.ttft.mean, serve.ttft.p50, serve.ttft.p90, serve.ttft.p95, serve.ttft.p99,
                  serve.ttft.max, serve.tpot.mean, serve.tpot.p50, serve.tpot.p90, serve.tpot.p95,
                  serve.tpot.p99, serve.tpot.max, serve.e2e.mean, serve.e2e.p50, serve.e2e.p90,
                  serve.e2e.p95, serve.e2e.p99, serve.e2e.max, serve.itl.mean, serve.itl.p50,
                  serve.itl.p90, serve.itl.p95, serve.itl.p99, serve.itl.max, serve.completed,
                  serve.failed, serve.duration, serve.input_tokens, serve.output_tokens,
                  serve.requests_per_s, serve.input_tokens_per_s, serve.output_tokens_per_s,
                  serve.goodput, serve.slo_attainment, serve.hit_ratio, serve.queue_growth]

thresholds:
  serve.completed:
    min: 1
    source: "assay: a run that served nothing has shown nothing"
    cause: The trace is empty, or every request failed.
    next_step: Read the column failure of requests.csv.
  serve.failed:
    max: 0
    source: "assay: latencies that leave out failures flatter a server"
    cause: The server refused requests, broke off, or gave fewer tokens than were asked for.
    next_step: Read the column failure of requests.csv, and the server's log.
  serve.queue_growth:
    max: 5
    source: "assay: in a diverging queue, latency depends on how long the run is"
    cause: Requests come faster than the deployment serves them.
    next_step: Lower rho; assay trace simulate --find-knee says to what.
