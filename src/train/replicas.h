/* Whether the ranks that hold copies of the same weights still agree.
 *
 * They start alike, get the same gradients and do the same arithmetic, so they never differ by a
 * bit unless a device computes wrongly or the ranks read different files. What is compared is the
 * sum of the squares of the trainable weights, which takes one reading of them on the device. */
#pragma once

#include "base/json.h"
#include "train/optimizer.h"
#include "train/workload.h"

/* Every rank calls it, and gets the same answer. If copies differ, `difference` names the ranks. */
enum status replicas_compare(const struct workload *workload, struct optimizer *optimizer,
                             bool *do_agree, struct error *difference, struct error *error);

/* Refuses ranks that have other data or settings than the first. Their weights would stay alike, so
 * nothing else would show it. `identity` is as for a checkpoint, and every rank calls this. */
enum status replicas_check_identity(struct mesh *mesh, json_object *identity, struct error *error);
