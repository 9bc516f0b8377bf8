thresholds:
  compare.ttft.p50.error: {min: none, max: none}
  compare.ttft.mean.error: {min: none, max: none}
  compare.ttft.request_error: {min: none, max: none}
  compare.tpot.mean.error: {min: none, max: none}
  compare.e2e.p50.error: {min: none, max: none}
  compare.e2e.mean.error: {min: none, max: none}
  compare.e2e.request_error: {min: none, max: none}
