title: Simulating a deployment, and the step costs that it rests on
applies_to: [simulation]

measurements:
  training_runs: [simulate.steps, simulate.preemptions, simulate.busy, simulate.peak_cache_use,
                  simulate.extrapolated, simulate.guesses, knee.attainable, knee.reached, knee.rho,
                  knee.requests_per_s, knee.slo_attainment]

thresholds:
  serve.queue_growth:
    severity: warn
  simulate.extrapolated:
    max: 0
    severity: warn
    source: "assay: beyond its table, a step's time is a straight line's guess"
    cause: That share of the time went to steps larger than any in the table of costs.
    next_step: Profile with this trace's lengths and these limits. --ledger marks the steps.
  simulate.guesses:
    max: 0
    severity: warn
    source: "assay: a prediction is no better than what it assumes"
    cause: The step times (a roofline), the cache's size or the link were not given.
    next_step: Read the notes, and give what they name.
  knee.attainable:
    min: 1
    source: "assay: there is no knee unless some load keeps the objectives"
    cause: Even a small sample of the trace misses the objectives.
    next_step: Read tables/knee.csv; loosen the objectives, or use a faster deployment.
  knee.reached:
    min: 1
    severity: warn
    source: "assay: the knee is only known to be at or above the whole trace's load"
    cause: The deployment keeps its objectives under all of this trace.
    next_step: Use fewer replicas, tighter objectives or a busier trace.
