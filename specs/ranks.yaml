title: Training on several ranks
applies_to: [gpu, cpu, job]

measurements:
  training_runs: [rank.peak_memory, rank.busy, rank.exposed, rank.host_wait, rank.slowdown,
                  comm.calls, comm.bytes, comm.time, comm.hidden, comm.exposed, comm.exposed_share,
                  scaling.speedup, scaling.efficiency]

thresholds:
  rank.slowdown:
    max: 20
    severity: warn
    source: "derived by assay, with no published source"
    cause: This rank holds the others up. Its device is throttled or shared, its cores are busy, or
           it has more of the batch.
    next_step: Run assay accept on its node. If a step has few samples, raise the batch.
