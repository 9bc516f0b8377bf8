/* The check `cluster_training`: the nodes train one model together, data parallel.
 *
 * Each rank takes one of its node's devices. It first trains alone, for the speed that perfect
 * scaling would keep. Together, the ranks then train twice from one seed: both repeats must give
 * the same bits, and all ranks must end with the same weights. */
#pragma once

#include "accept/cluster/crew.h"

/* For the leader, once each node has been surveyed. With fewer than two nodes it does nothing. */
void drill_lead(struct crew *crew, int level);

/* For each rank, whose errand is {"members": [RANK, ...], "group": "SUBJECT"}. */
enum status drill_run(const struct job *job, struct ranks *ranks, struct reporter *reporter,
                      struct error *error);
