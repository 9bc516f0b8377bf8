title: Training on any device, in assay accept and as a run of its own
applies_to: [gpu, cpu, job, text]

measurements:
  training: [training.tokens_per_s, training.tflops, training.loss_fall, training.repeat_errors,
             training.peer_errors]
  training_runs: [train.diverged, train.initial_loss, train.loss, train.steps, train.tokens,
                  train.supervised_tokens, train.tokens_per_s, train.step_time, train.tflops,
                  train.mfu, train.tokens_per_joule, train.peak_memory, train.planned_memory,
                  train.planned_peak_memory, train.epoch_time,
                  profile.steps, profile.step_time, profile.coverage, profile.slowdown,
                  profile.peak_tflops, profile.peak_bandwidth, profile.time, profile.share,
                  profile.calls, profile.tflops, profile.tflops_share, profile.bandwidth,
                  profile.bandwidth_share,
                  eval.initial_loss, eval.loss, packing.efficiency, model.parameters,
                  model.trainable_parameters, data.rows, data.samples, data.tokens,
                  data.supervised_tokens, data.empty, data.dropped, data.truncated, data.split,
                  data.longest, eval_data.rows, eval_data.samples, eval_data.tokens,
                  eval_data.supervised_tokens, eval_data.empty, eval_data.dropped,
                  eval_data.truncated, eval_data.split, eval_data.longest,
                  prepare.lines, prepare.sentences, prepare.dropped.short, prepare.dropped.long,
                  prepare.dropped.ratio, prepare.tokens, prepare.unknown_tokens,
                  prepare.stray_returns, prepare.dictionary, prepare.merges,
                  bleu, bleu.precision, bleu.brevity_penalty, bleu.hypothesis_length,
                  bleu.reference_length, bleu.sentences, translate.sentences, translate.tokens,
                  translate.empty, translate.truncated, translate.unknown_words,
                  translate.sentences_per_s, translate.tokens_per_s]

thresholds:
  bleu:
    min: 0
    source: "assay: any score passes, unless the site's spec sets a floor"
    cause: The model is undertrained, or the translations and the references are prepared differently.
    next_step: Compare some translations with their references, for case, tokenisation and BPE marks.
  prepare.dictionary:
    min: 5
    source: "assay: a dictionary needs more than its four special symbols"
    cause: The training text has no words, or the dictionary's limits leave none.
    next_step: Lower --thresholdsrc and --thresholdtgt, or raise --nwordssrc and --nwordstgt.
  translate.sentences:
    min: 1
    source: "assay: a run that translated nothing has shown nothing"
    cause: The input has fewer sentences than it should.
    next_step: Give a file with one sentence a line.
  train.diverged:
    max: 0
    source: "assay: a loss, gradient or weight that is not finite ends the run"
    cause: The learning rate is too high, the model's weights are damaged, or the device is faulty.
    next_step: Resume with a lower --lr. If it fails at another step each time, run assay accept.
  training.loss_fall:
    min: 2
    source: "assay: a working model memorises a batch that it sees ten times"
    cause: The device, or a library, computes wrong results in the same way each time.
    next_step: Look at the compute and memory checks, and compare the libraries with a good node's.
  training.tflops:
    - cause: The device is throttled or shared, or the host is too busy to keep it fed.
      next_step: Look at the compute check, the stress series and the host's load.
    - {subject: "gpu*", min: 10% of peak.gemm.bf16, source: "derived by assay, with no published source"}
    - {subject: "cpu*", min: 1% of peak.gemm.fp32, source: "derived by assay, with no published source"}
