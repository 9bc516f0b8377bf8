/* What a record and a spec say of each host's GPUs and rails.
 *
 * Rails come from the spec; else from `fabric.rails` and `fabric.rail_rate`; else they are the
 * host's active ports of the fastest rate, storage ports aside. */
#pragma once

#include "result/ceiling.h"
#include "result/name_index.h"
#include "result/spec.h"

struct hardware {
    const struct layer *card; /* NULL if it is unknown, has no spec, or the GPUs differ */
    const char *model;        /* of the GPUs, else of the node; may be NULL */
    struct cluster cluster;   /* its `nodes` is left unknown */
    const char *rails_source; /* to follow "rails from"; NULL if they are unknown */
};

struct hosts;

/* The record's subjects and the spec must outlive it. */
struct hosts *hosts_create(const struct record *record, const struct spec *spec);
void hosts_destroy(struct hosts *hosts);

/* A group has the rails of its weakest host. Where none of a subject's hosts has known rails, the
 * best of any other stand in, since ibstat does not say where it ran. */
struct hardware hosts_hardware_of(const struct hosts *hosts, const struct subject *subject);

/* The most that any choice of the hosts could have. */
struct hardware hosts_best_hardware(const struct hosts *hosts);

/* Adds a gate `fabric.rails` for each host with known rails, if the spec states any. */
void hosts_judge_rails(const struct hosts *hosts, struct record *record);

/* A GPU's NVLink bandwidth in GB/s: the peak of `link.peer`, or NaN. `card` may be NULL. */
double hardware_nvlink_gbs(const struct spec *spec, const struct layer *card);

/* The hardware at the node and GPU counts in a collective's labels. Ranks on CPUs, or that
 * share a GPU, get none. */
struct cluster hardware_cluster_for(const struct hardware *hardware, json_object *labels);

/* Appends a ceiling's formula and where its rails come from. */
void hardware_explain_ceiling(const struct hardware *hardware, const char *collective,
                              const struct cluster *cluster, struct text *text);

/* "node1" of "node1/gpu0". The caller frees it. */
char *subject_host(const char *name);
