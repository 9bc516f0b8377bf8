#include "train/replicas.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

/* The bits of each section's sum, so that a NaN equals itself. */
struct fingerprint {
    uint64_t sums[SECTION_COUNT];
};

struct census {
    struct layout layout;
    const struct fingerprint *prints; /* by rank */
};

static bool is_alike(const struct layout *layout, enum axis axis, int rank, int other)
{
    return layout_index(layout, axis, rank) == layout_index(layout, axis, other);
}

static bool hold_the_same(const struct layout *layout, unsigned section, int rank, int other)
{
    return (!(section & SECTION_SHARDED) || is_alike(layout, AXIS_SHARD, rank, other)) &&
           (section & SECTION_REPEATED || is_alike(layout, AXIS_TENSOR, rank, other));
}

/* Whether in some section no more than half of the copies, its own among them, are like its own. */
static bool is_outvoted(const struct census *census, int rank)
{
    for (unsigned section = 0; section < SECTION_COUNT; section++) {
        int lead = 0;
        for (int other = 0; other < census->layout.rank_count; other++) {
            if (hold_the_same(&census->layout, section, rank, other)) {
                lead += census->prints[other].sums[section] == census->prints[rank].sums[section]
                            ? 1
                            : -1;
            }
        }
        if (lead <= 0) {
            return true;
        }
    }
    return false;
}

static bool judge(const struct census *census, struct error *difference)
{
    struct text ranks = {0};
    int count = 0;
    for (int rank = 0; rank < census->layout.rank_count; rank++) {
        if (is_outvoted(census, rank)) {
            text_separate(&ranks, ", ");
            text_format(&ranks, "%d", rank);
            count++;
        }
    }
    if (count > 0) {
        error_format(difference, "the weights of rank%s %s differ from their other copies",
                     count > 1 ? "s" : "", text_string(&ranks));
    }
    text_destroy(&ranks);
    return count == 0;
}

enum status replicas_compare(const struct workload *workload, struct optimizer *optimizer,
                             bool *do_agree, struct error *difference, struct error *error)
{
    struct mesh *mesh = workload->compute->mesh;
    struct layout layout = mesh_layout(mesh);
    *do_agree = true;
    if (layout.rank_count == 1) {
        return STATUS_OK;
    }
    double sums[SECTION_COUNT];
    struct fingerprint own;
    TRY(optimizer_sum_sections(optimizer, workload->compute, workload->parameters,
                               workload->parameters->masters, sums, error));
    memcpy(own.sums, sums, sizeof sums);
    struct fingerprint *prints = memory_allocate((size_t)layout.rank_count, sizeof *prints);
    enum status status = mesh_gather(mesh, &own, sizeof own, prints, error);
    if (status == STATUS_OK) {
        *do_agree = judge(&(struct census){layout, prints}, difference);
    }
    free(prints);
    return status;
}

static enum status compare_with_first(const char *firsts_line, json_object *identity,
                                      struct error *error)
{
    json_object *firsts = NULL;
    enum status status = json_parse("the settings of rank 0", firsts_line, &firsts, error);
    JSON_FOR_EACH (member, firsts) {
        const char *own = json_to_line(json_get(identity, json_member_key(member)));
        const char *first = json_to_line(json_member_value(member));
        if (status == STATUS_OK && !string_equal(own, first)) {
            status =
                FAIL(error, STATUS_BAD_INPUT,
                     "its %s is %s, and that of rank 0 is %s; every rank needs the same flags, "
                     "and the same files at the same paths",
                     json_member_key(member), own, first);
        }
    }
    json_object_put(firsts);
    return status;
}

enum status replicas_check_identity(struct mesh *mesh, json_object *identity, struct error *error)
{
    struct text line = {0};
    text_append(&line, json_to_line(identity));
    enum status status = mesh_share(mesh, 0, &line, error);
    if (status == STATUS_OK && mesh_rank(mesh) > 0) {
        status = compare_with_first(text_string(&line), identity, error);
    }
    text_destroy(&line);
    return mesh_agree(mesh, status, error);
}
