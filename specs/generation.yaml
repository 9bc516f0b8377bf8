title: Generating text on any device
applies_to: [gpu, cpu]

measurements:
  generation: [generate.tokens_per_s, generate.step_time, generate.prompts, generate.prompt_tokens,
               generate.cached_tokens, generate.tokens, generate.out_of_length, generate.steps,
               generate.preemptions]

thresholds:
  generate.prompts:
    min: 1
    source: "assay: a run that generated nothing has shown nothing"
    cause: The input has fewer prompts than it should.
    next_step: Give a file with one prompt a row.
