title: Reinforcement learning, and Wordle
applies_to: [gpu, cpu, task]

measurements:
  training_runs: [wordle.win_rate, wordle.format_rate, wordle.legal_rate, wordle.consistent_rate,
                  wordle.reward, wordle.guesses_per_win, wordle.games, wordle.cut_replies,
                  wordle.unfinished_games, wordle.words, wordle.train_secrets, wordle.test_secrets,
                  wordle.repeated_words, wordle.unusable_lines,
                  rl.initial_reward, rl.reward, rl.initial_success_rate, rl.success_rate,
                  rl.episodes, rl.episodes_per_s, rl.rollout_time, rl.cut_replies, rl.flat_groups,
                  rl.log_probability_gap, rl.planned_memory]

thresholds:
  wordle.win_rate:
    min: 0
    source: "assay: any score passes, unless the site's spec sets a floor"
    cause: The model is undertrained, or its replies are cut short.
    next_step: Read some of games.jsonl, and look at the rates of right format and legal guesses.
  rl.log_probability_gap:
    max: 0.1
    source: "assay: rounding to 16 bits gives a few hundredths of a nat at most"
    cause: Rollouts and training do not compute the same model, so the gradient is biased.
    next_step: Try --precision fp32. If the gap stays, run assay accept on the device.
