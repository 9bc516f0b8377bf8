/* The links between the turns of conversations, where rows name their parents. Rows may come in
 * any order: a parent that has not been seen yet holds a place, and is missing if it never is. */
#pragma once

#include "trace/key_map.h"
#include "trace/reader.h"

#define NO_TURN SIZE_MAX

struct turn {
    uint64_t id;
    struct row_key session;
    size_t ancestor; /* some earlier turn of its conversation; itself, in the first */
    double time_s;   /* NaN until its own row comes */

    /* Its earliest child, and how many it had before it came. */
    double child_time_s;
    struct row_place child_place;
    size_t early_child_count;
};

/* Start it as `{0}`. */
struct links {
    struct turn *turns;
    size_t turn_count;
    struct key_map by_id;
    uint64_t link_count;
    struct row_faults repeated_ids;
    struct row_faults backward_links; /* to a later turn, or in a circle */
};

/* Indices in `turns`, each NO_TURN if the row does not name it. */
struct link {
    size_t turn;
    size_t parent;
};

struct link links_add(struct links *links, const struct trace_row *row);

/* The first turn of this one's conversation, so far. It may be a missing one. */
const struct turn *links_root(struct links *links, size_t turn);

/* The rows whose parent is in no row. */
struct row_faults links_find_orphans(const struct links *links);

void links_destroy(struct links *links);
