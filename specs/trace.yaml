title: A trace, its windows and its samples
applies_to: [trace]

measurements:
  training_runs: [trace.rows, trace.requests, trace.excluded, trace.excluded_responses,
                  trace.duration, trace.requests_per_s, trace.peak_requests_per_s,
                  trace.input_tokens, trace.output_tokens, trace.max_total_tokens,
                  trace.other_files, trace.subagent_requests, trace.unordered_rows,
                  trace.block_size, trace.block_hit_ratio, trace.token_hit_ratio,
                  trace.distinct_blocks, trace.unhashed_requests, trace.misfit_rows,
                  trace.sessions, trace.parent_links, trace.missing_parents, trace.backward_links,
                  trace.repeated_ids, trace.coverage, trace.token_coverage,
                  trace.recommended_max_model_len,
                  trace.input_length.mean, trace.input_length.min, trace.input_length.p50,
                  trace.input_length.p90, trace.input_length.p99, trace.input_length.max,
                  trace.output_length.mean, trace.output_length.min, trace.output_length.p50,
                  trace.output_length.p90, trace.output_length.p99, trace.output_length.max,
                  trace.total_length.mean, trace.total_length.min, trace.total_length.p50,
                  trace.total_length.p90, trace.total_length.p99, trace.total_length.max,
                  window.start, window.end, window.duration, window.requests,
                  window.requests_per_s, window.relative_rate, window.input_tokens,
                  window.output_tokens, window.score, window.variation, window.drift,
                  window.shortened,
                  pair.source_requests, pair.source_sessions, pair.source_hit_ratio,
                  pair.broken_links, pair.overruled_sampling_u, pair.requests, pair.sessions,
                  pair.requests_per_s, pair.input_tokens, pair.output_tokens,
                  pair.max_total_tokens, pair.too_long, pair.hit_ratio, pair.hit_ratio_shift,
                  pair.fallback_prompts, pair.changed_lengths]

thresholds:
  trace.requests:
    min: 1
    source: "assay: a trace with no request cannot be replayed"
    cause: The file has no rows, or none with both lengths above zero.
    next_step: Export the trace again.
  trace.excluded_responses:
    max: 0
    source: "assay: leaving out work that was done understates the load"
    cause: A row has a length of zero or less, and yet shows that it was answered.
    next_step: Mend the rows that excluded.csv marks in its column shows_response.
  trace.misfit_rows:
    max: 0
    source: "assay: reuse cannot be counted in tokens without the size of a block"
    cause: Rows have more or fewer hashes than their lengths call for.
    next_step: Mend the rows, or audit the traces of each block size apart.
  trace.backward_links:
    max: 0
    source: "assay: a turn cannot come before the one that it follows"
    cause: A row's parent arrives after it, or links form a circle. The times may be of completion.
    next_step: Mend the links, or export the times of arrival.
  trace.repeated_ids:
    max: 0
    source: "assay: a parent link must name one row"
    cause: Rows were logged twice, or traces were joined into one file.
    next_step: Remove the repeats, or keep the traces as separate files in a folder.
  trace.missing_parents:
    max: 0
    severity: warn
    source: "assay: a turn without its parent finds less in the cache than it did"
    cause: The trace starts in the middle of sessions, or is a sample of rows.
    next_step: Expect a few at its start. If there are many, export whole sessions.
  trace.unordered_rows:
    max: 0
    severity: warn
    source: "assay: an audit counts reuse in the order of the file"
    cause: Rows were logged as they ended, or by several hosts.
    next_step: Nothing is needed for assay trace pair, which sorts them.
  window.requests:
    min: 1
    source: "assay: an empty window shows nothing"
    cause: The trace has too few requests.
    next_step: Give a longer --length.
  window.shortened:
    max: 0
    severity: warn
    source: "assay: a short window holds fewer whole sessions, and warms a cache less"
    cause: The trace is too short for the windows asked for, so a window is 40% of it, or what is left.
    next_step: Give a shorter --length, or another trace as --held-out.
  pair.requests:
    min: 1
    source: "assay: an empty sample shows nothing, and is not written"
    cause: No session was drawn at this rho, or every request was too long.
    next_step: Raise --rho or --length, or try another --seed.
  pair.fallback_prompts:
    max: 0
    source: "assay: a run on real prompts must have no others"
    cause: The sidecar has no prompt for some requests, which got synthetic ones.
    next_step: Add the rows that real_requests.jsonl marks as synthetic to the sidecar.
  pair.changed_lengths:
    max: 0
    severity: warn
    source: "assay: the load then differs from the trace's"
    cause: Real prompts have other lengths than their rows, as under another tokenizer or template.
    next_step: Give the tokenizer of the model that the trace was taken from, or accept the new lengths.
  pair.hit_ratio_shift:
    max: 0.05
    severity: warn
    source: "assay: a sample should find as much in the cache as its source"
    cause: The sample has few sessions, or its sessions share prefixes with those left out.
    next_step: Take a longer trace or a higher --rho, or try another --seed.
  pair.broken_links:
    max: 0
    severity: warn
    source: "assay: such a turn is replayed as if it had no parent"
    cause: Ids repeat, or parents arrive after their children.
    next_step: Find them with assay trace audit.
  pair.overruled_sampling_u:
    max: 0
    severity: warn
    source: "assay: a session is sampled whole, by the number of its first row"
    cause: The trace's sampling_u differs within a session.
    next_step: Give all the rows of a session one value, or remove the field.
