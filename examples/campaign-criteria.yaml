# What campaign.yaml asks of the simulator, in percent, over the built-in limits of a comparison.
thresholds:
  compare.ttft.p50.error: {min: -15, max: 15}
  compare.ttft.p99.error: {min: -30, max: 30}
