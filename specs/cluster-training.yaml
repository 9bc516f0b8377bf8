# Efficiency has no general floor: it depends on the rails, and on how many GPUs share them.
title: Nodes that train together, in assay accept under a launcher
applies_to: [group]

measurements:
  cluster_training: [cluster_training.tokens_per_s, cluster_training.efficiency,
                     cluster_training.loss_fall, cluster_training.repeat_errors,
                     cluster_training.replica_errors]

thresholds:
  cluster_training.*_errors:
    max: 0
    source: "assay: no wrong bit is acceptable"
    cause: A device, a link or a network adapter corrupts data.
    next_step: If a node's own training check fails too, it is that node. Else run assay fabric --pairs.
  cluster_training.loss_fall:
    min: 0.1
    severity: warn
    source: "assay: a model whose gradients are summed rightly learns the batches that it sees again"
    cause: The gradients are summed wrongly, in the same way each time.
    next_step: Run assay fabric, and compare the nodes' NCCL and its plugins.
