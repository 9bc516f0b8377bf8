title: A sweep of training settings
applies_to: [gpu, cpu, point, layout]

measurements:
  training_runs: [sweep.points, sweep.largest_batch, sweep.other_processes, sweep.band.low,
                  sweep.band.high, sweep.band.samples, sweep.band.bias, sweep.lengths.median,
                  sweep.lengths.modes, sweep.lengths.histogram, sweep.fits, sweep.step_time,
                  sweep.step_time.spread, sweep.s_per_sample, sweep.samples_per_s,
                  sweep.samples_per_step, sweep.tokens_per_s, sweep.noise, sweep.speedup,
                  sweep.share_of_best, sweep.mfu, sweep.planned_memory, sweep.peak_memory,
                  sweep.headroom, sweep.longest, sweep.padding_waste, sweep.fusion_error,
                  sweep.recommended_batch, sweep.mix.samples_per_s, sweep.mix.tokens_per_s,
                  sweep.predicted.step_time, sweep.predicted.tokens_per_s, sweep.predicted.compute,
                  sweep.predicted.communication, sweep.predicted.exposed, sweep.predicted.sent,
                  sweep.predicted.passes]
  events: [sweep.diverged]

thresholds:
  sweep.points:
    min: 1
    source: "assay: a sweep in which no point can run has found no setting"
    cause: The model, or its longest sample, is too large for the device.
    next_step: Try --recompute full, --train lora, a lower --max-length or smaller --batches.
  sweep.diverged:
    max: 0
    source: "assay: a few small updates of random weights stay finite"
    cause: The loss scale cannot go low enough, or the device is faulty.
    next_step: Leave out --min-loss-scale. If it still fails, run assay accept.
  sweep.other_processes:
    max: 0
    severity: warn
    source: "assay: a shared GPU gives times and memory that a run of its own would not"
    cause: Another process is using the GPU.
    next_step: Sweep again when it has ended.
  sweep.lengths.modes:
    max: 1
    severity: warn
    source: "assay: one band can stand for only one mode"
    cause: The data mixes short and long samples, and the band speaks for one kind.
    next_step: Sweep each mode with --length-band LO,HI, or the true mix with --length-band all.
  sweep.band.bias:
    max: 25
    severity: warn
    source: "assay: samples a second in the band then say little of a whole run"
    cause: The band is not typical of the data.
    next_step: Go by tokens a second, or measure the true mix with --length-band all.
  sweep.fusion_error:
    - max: 0.02
      source: "assay: five roundings of bf16"
      cause: A fused operator and its plain composition compute different things.
      next_step: Find the operator by listing single ones in --fuse, and train without it.
    - {labels: {precision: fp32}, max: 0.0001, source: "assay: the limit of its fp32 tests"}
