/* The ranks of a training job, and all that passes between them: NCCL between GPUs, and MPI for
 * CPUs and for control.
 *
 * NULL is the mesh of a rank on its own, so models are written once. Every member of a group makes
 * the same calls in the same order. */
#pragma once

#include "base/text.h"
#include "comm/layout.h"
#include "device/collective_ops.h"
#include "device/element.h"

#include <stdint.h>

struct mesh;

/* A mesh with no ranks behind it, for dry runs: it answers only the next four functions. */
struct mesh *mesh_imagine(const struct layout *layout, int rank);
void mesh_destroy(struct mesh *mesh);

struct layout mesh_layout(const struct mesh *mesh);
int mesh_rank(const struct mesh *mesh);
int mesh_size(const struct mesh *mesh, enum axis axis);
int mesh_index(const struct mesh *mesh, enum axis axis);

/* A collective on device memory, along an axis that layout_transmits; collective_ops.h says what a
 * part is. The buffers do not overlap, except as NCCL allows: an all-reduce may have one for both,
 * and the single part of an all-gather or a reduce-scatter may be this rank's own among the many.
 */
struct transmission {
    enum axis axis;
    enum collective collective;
    enum element_type type; /* fp32, bf16 or fp16 */
    const void *send;
    void *receive;
    size_t part_length;
};

/* As one more operation on the stream, so all of its time is exposed. */
enum status mesh_run(struct mesh *mesh, struct stream *stream,
                     const struct transmission *transmission, struct error *error);

/* Runs it after the work that is on the stream so far, and beside later work. Those that are
 * started run in order. A ticket is above 0, and larger than every earlier one. */
enum status mesh_start(struct mesh *mesh, struct stream *stream,
                       const struct transmission *transmission, uint64_t *ticket,
                       struct error *error);

/* Holds later work on the stream back until that one, and so all before it, are done. The ticket 0
 * waits for nothing. */
enum status mesh_await(struct mesh *mesh, struct stream *stream, uint64_t ticket,
                       struct error *error);

/* The rest is on the host, among all the ranks, and returns when it is done. */

/* Each value becomes its sum over the ranks, with the same bits on each. */
enum status mesh_sum(struct mesh *mesh, double *values, size_t count, struct error *error);

/* `all` gets each rank's `size_bytes`, in the order of the ranks. */
enum status mesh_gather(struct mesh *mesh, const void *own, size_t size_bytes, void *all,
                        struct error *error);

/* Every rank's text becomes that of `root`. */
enum status mesh_share(struct mesh *mesh, int root, struct text *text, struct error *error);

/* Succeeds if every rank's `status` is STATUS_OK. Otherwise all get the status and the error of the
 * first that failed, which names that rank unless all failed alike. */
enum status mesh_agree(struct mesh *mesh, enum status status, struct error *error);
