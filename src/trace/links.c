#include "trace/links.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"

static size_t find_or_add(struct links *links, uint32_t scope, struct row_key id)
{
    if (!id.is_given) {
        return NO_TURN;
    }
    size_t index = key_map_add(&links->by_id, scope, id.value, links->turn_count);
    if (index == links->turn_count) {
        struct turn turn = {
            .id = id.value, .ancestor = index, .time_s = NAN, .child_time_s = INFINITY};
        APPEND(links->turns, links->turn_count, turn);
    }
    return index;
}

/* Each turn on the way is pointed at its ancestor's ancestor, which keeps later searches short. */
const struct turn *links_root(struct links *links, size_t turn)
{
    struct turn *turns = links->turns;
    while (turns[turn].ancestor != turn) {
        turns[turn].ancestor = turns[turns[turn].ancestor].ancestor;
        turn = turns[turn].ancestor;
    }
    return &turns[turn];
}

static void join(struct links *links, struct link link, double time_s, struct row_place place)
{
    struct turn *parent = &links->turns[link.parent];
    bool is_circle =
        link.turn != NO_TURN && links_root(links, link.parent) == &links->turns[link.turn];
    links->link_count++;
    if (is_circle || parent->time_s > time_s) {
        row_faults_add(&links->backward_links, place, 1);
    }
    if (!is_circle && link.turn != NO_TURN) {
        links->turns[link.turn].ancestor = link.parent;
    }
    parent->early_child_count += isnan(parent->time_s) != 0;
    if (time_s < parent->child_time_s) {
        parent->child_time_s = time_s;
        parent->child_place = place;
    }
}

struct link links_add(struct links *links, const struct trace_row *row)
{
    struct row_place place = trace_row_place(row);
    struct link link = {.turn = find_or_add(links, row->scope, row->id)};
    link.parent = find_or_add(links, row->scope, row->parent);
    if (link.turn != NO_TURN) {
        struct turn *turn = &links->turns[link.turn];
        if (!isnan(turn->time_s)) {
            row_faults_add(&links->repeated_ids, place, 1);
            return (struct link){link.turn, NO_TURN};
        }
        turn->time_s = row->time_s;
        turn->session = row->session;
        if (turn->child_time_s < row->time_s) {
            row_faults_add(&links->backward_links, turn->child_place, 1);
        }
    }
    if (link.parent != NO_TURN) {
        join(links, link, row->time_s, place);
    }
    return link;
}

struct row_faults links_find_orphans(const struct links *links)
{
    struct row_faults orphans = {0};
    for (size_t index = 0; index < links->turn_count; index++) {
        const struct turn *turn = &links->turns[index];
        if (isnan(turn->time_s)) {
            row_faults_add(&orphans, turn->child_place, turn->early_child_count);
        }
    }
    return orphans;
}

void links_destroy(struct links *links)
{
    free(links->turns);
    key_map_destroy(&links->by_id);
    *links = (struct links){0};
}
