title: A campaign of replays and simulations
applies_to: [cell, step]

measurements:
  training_runs: [campaign.step_failures, campaign.replay_failures, campaign.cold_start,
                  campaign.calibration_misses, campaign.prediction_misses]

thresholds:
  campaign.step_failures:
    max: 0
    source: "assay: a verdict is only as good as the trace that it rests on"
    cause: The trace, or a sample of it, is not fit to replay.
    next_step: Read report.md in that step's folder. Its --spec can waive a gate.
  campaign.replay_failures:
    max: 0
    source: "assay: a replay that fails its own gates is no standard for a simulator"
    cause: Requests failed or left late, the queue diverged, or the cache was warm.
    next_step: Read deployments/NAME/STAGE/rho-R/replay/report.html for the cell NAME:STAGE:R, and the deployment's server.log.
  campaign.cold_start:
    min: 1
    severity: warn
    source: "assay: the simulator starts with an empty prefix cache"
    cause: The server's cache cannot be shown to be empty. The cell's prompts were new to it.
    next_step: Follow the note in the replay's report, or give the deployment a start command.
  campaign.calibration_misses:
    max: 0
    severity: warn
    source: "assay: the verdict rests on the held-out window alone"
    cause: The simulator misses the criteria on the window that it may be tuned to.
    next_step: Read deployments/NAME/STAGE/rho-R/compare/report.html for the cell NAME:STAGE:R.
  campaign.prediction_misses:
    max: 0
    source: "assay: the criteria of the comparison"
    cause: The simulator cannot be believed for this deployment at this load.
    next_step: Read deployments/NAME/STAGE/rho-R/compare/report.html for the cell NAME:STAGE:R. The campaign's criteria set the limits.
