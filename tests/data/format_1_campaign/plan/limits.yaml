thresholds:
  replay.send_lag.p99: {max: none}
  serve.queue_growth: {max: none}
