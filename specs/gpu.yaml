# The floors here are loose, since they must hold for a card that has no spec: its peak is derived
# from its architecture, and a GeForce card has half of that. A card's own file tightens them.
title: Any GPU
applies_to: [gpu]

measurements:
  stress: [gemm.bf16.stress, stress.power, stress.power_limit, stress.clock, stress.memory_clock,
           stress.temperature, stress.memory_temperature, stress.clock_event.sw_power_cap,
           stress.clock_event.sw_thermal, stress.clock_event.hw_slowdown,
           stress.clock_event.hw_thermal, stress.clock_event.hw_power_brake]
  health: [gpu.lost, gpu.recovery_action, gpu.foreign_processes, gpu.mig_enabled, gpu.power_limit,
           gpu.default_power_limit, gpu.persistence_enabled, gpu.temperature, gpu.memory_temperature,
           ecc.enabled, ecc.uncorrectable.new, ecc.correctable.new, ecc.uncorrectable.earlier,
           ecc.uncorrectable.lifetime, remap.correctable.new, remap.uncorrectable.new,
           remap.uncorrectable.lifetime, remap.pending, remap.failed,
           pcie.generation, pcie.width, pcie.replays.new,
           nvlink.active, nvlink.inactive, nvlink.missing, nvlink.recoveries.new, nvlink.errors.new,
           nvlink.fabric_ready, clock_event.sw_power_cap, clock_event.sw_thermal,
           clock_event.hw_slowdown, clock_event.hw_thermal, clock_event.hw_power_brake]

thresholds:
  # Speed. The pattern takes in burst, sustained and stress.
  gemm.*.[bs]*:
    min: 25% of peak
    source: derived by assay, with no published source
    cause: Lowered clocks or power limit, poor cooling, another process, or a failing GPU.
    next_step: Look at the stress series and clock events; if they are clean, ask for a new GPU.
  memory.bandwidth.*:
    min: 55% of peak
    source: derived by assay, with no published source
    cause: The memory clock is lowered, the memory is hot or failing, or another process uses it.
    next_step: Check the memory clock and temperature in the stress series.
  memory.pattern.size:
    min: 80% of device.memory
    severity: warn
    source: "assay: memory that is in use cannot be tested"
    cause: Something else holds much of the GPU's memory, perhaps from another container.
    next_step: Drain the node, and run again.
  link.*_to_*:
    cause: A PCIe link that trained low, memory on the far NUMA node, or IOMMU translation.
    next_step: Check pcie.generation and pcie.width; reseat the card or its riser.
  link.host_to_device: {min: 60% of peak, source: "derived by assay, with no published source"}
  link.device_to_host: {min: 60% of peak, source: "derived by assay, with no published source"}
  link.peer:
    cause: NVLinks are down, or the copy goes over PCIe. A GPU in every slow pair is the culprit.
    next_step: See the heat map and nvlink.active; check the fabric manager, then reset the GPU.

  # Stress. The software power cap is normal under full load, and has no limit.
  stress.power:
    min: 50% of stress.power_limit
    severity: warn
    if_unreadable: warn
    source: derived by assay, with no published source
    cause: The GPU did not reach full load, so its power and cooling were not tested.
    next_step: Look for locked clocks (nvidia-smi -q -d CLOCK) and clock events.
  "*clock_event.hw_*":
    max: 0
    if_unreadable: warn
    source: "NVML: a hardware slowdown cuts the clocks by half or more"
    cause: The GPU overheated, or the power supply asserted its brake.
    next_step: Check the power supplies, cables, fans and heat sink, and the management log.
  "*clock_event.sw_thermal":
    max: 0
    severity: warn
    if_unreadable: warn
    source: "NVML: the GPU or its memory passed its highest operating temperature"
    cause: The cooling is marginal.
    next_step: Check the inlet temperature and airflow, and run a longer stress.
  "*temperature":
    cause: The cooling is marginal.
    next_step: Check the inlet temperature and airflow, and run a longer stress.

  # Health
  gpu.lost:
    max: 0
    source: "NVML: the GPU is lost, or needs a reset"
    cause: The GPU fell off the bus, or hit an error that it cannot recover from.
    next_step: Read the Xid lines; reboot, and if it recurs have it reseated or replaced.
  gpu.recovery_action:
    max: 0
    source: "NVML field 230: 1 reset, 2 reboot, 3 drain peer traffic, 4 drain and reset,
      5 recover the IMEX domain, 6 reset the bus, 7 reboot the system"
    cause: The driver has marked the GPU as needing recovery.
    next_step: Do what nvidia-smi -q gives as its GPU Recovery Action, and run again.
  gpu.foreign_processes:
    max: 0
    if_unreadable: warn
    source: "assay: figures hold only for a GPU that nothing else uses"
    cause: Another process holds the GPU, and takes some of its memory and time.
    next_step: Drain the node, and run again.
  gpu.mig_enabled:
    max: 0
    source: "assay: under MIG only one slice of the GPU can be tested"
    cause: MIG mode is on.
    next_step: Turn MIG off for the acceptance run.
  gpu.persistence_enabled:
    min: 1
    severity: warn
    if_unreadable: warn
    source: "NVML: without it, the driver unloads whenever no program uses the GPU"
    cause: The driver's counters restart between checks, so link errors may go unseen.
    next_step: Start nvidia-persistenced, and run again.
  gpu.power_limit:
    min: 100% of gpu.default_power_limit
    severity: warn
    if_unreadable: warn
    source: the card's default power limit
    cause: Someone, or the management controller, lowered the power limit.
    next_step: Restore it, or set floors for this limit in the site's spec.
  ecc.*:
    cause: The GPU's memory is failing.
    next_step: Reset the GPU and run again; if it recurs, ask for a new GPU.
  ecc.enabled:
    min: 1
    severity: warn
    if_unreadable: warn
    source: "assay: without ECC, memory errors go unseen"
    cause: ECC is turned off.
    next_step: Turn it on (nvidia-smi -e 1), reboot, and run again.
  ecc.uncorrectable.new:
    {max: 0, if_unreadable: warn, source: "DCGM: any volatile double-bit error fails (error 4)"}
  ecc.uncorrectable.earlier:
    {max: 0, severity: warn, if_unreadable: warn, source: "assay: errors from before the run warn"}
  ecc.correctable.new:
    max: 0
    severity: warn
    if_unreadable: warn
    source: "assay: corrected errors in a short run foretell worse"
  remap.*:
    cause: Memory rows have failed.
    next_step: Reset the GPU to apply a pending remap; one that failed needs a new GPU.
  remap.pending: {max: 0, if_unreadable: warn, source: "Azure node health checks; DCGM error 85"}
  remap.failed: {max: 0, if_unreadable: warn, source: "Azure node health checks; DCGM error 80"}
  remap.uncorrectable.new:
    {max: 0, if_unreadable: warn, source: "assay: no uncorrectable error is acceptable"}
  pcie.*:
    cause: A badly seated card, a bad riser or retimer, or a slot set wrongly in the BIOS.
    next_step: Reseat the card; compare LnkCap with LnkSta in lspci -vv.
  pcie.generation: {min: 100% of peak, if_unreadable: warn, source: what card and slot allow}
  pcie.width: {min: 100% of peak, if_unreadable: warn, source: what card and slot allow}
  pcie.replays.new: {max: 80, if_unreadable: warn, source: "DCGM: the PCIe replay limit"}
  nvlink.*:
    cause: An NVLink is down or unstable, or the fabric manager is not running.
    next_step: Check nvidia-smi nvlink -s and the fabric manager; reset, then reseat the GPU.
  nvlink.inactive:
    {max: 0, severity: warn, if_unreadable: warn, source: "assay: links may need a bridge"}
  nvlink.missing:
    {max: 0, if_unreadable: warn, source: "assay: the GPUs of a node have equally many links"}
  nvlink.recoveries.new:
    {max: 0, if_unreadable: warn, source: "assay: a link that retrains under load is unstable"}
  nvlink.errors.new:
    {max: 0, severity: warn, if_unreadable: warn, source: "assay: retried errors warn"}
  nvlink.fabric_ready:
    min: 1
    if_unreadable: warn
    source: "NVML: fabric state Completed, with status Success, full bandwidth, healthy routes and a
      correct configuration"
