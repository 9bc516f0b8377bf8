/* Sessions, parents and sampling numbers.
 *
 * Where a trace names no sessions, they are read off the tree of its prefixes. Prompts that share
 * only a system prompt are not one conversation, so the tree's common root is set aside first: each
 * hub, and all that leads to it. A hub is a segment after which prompts go many ways: MANY_WAYS, or
 * fewer if much of the traffic passes it (two ways for all of it, four for half). Requests that
 * share their first segment beyond the root are a session. No two sessions then share anything but
 * the root, so a sample of sessions keeps all of their reuse. */
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "device/random.h"
#include "trace/load.h"

enum {
    MANY_WAYS = 32,
    HUB_WEIGHT = 2, /* its ways, times its share of the requests */
};

const char *const session_source_names[] = {"parent links", "session ids", "sampling_u",
                                            "shared prefixes", "single rows"};

/* Requests with equal groups are one session. */
struct group {
    enum session_source source;
    uint32_t scope;
    uint64_t value;
};

struct segment_use {
    uint32_t request_count;
    uint32_t way_count;
    uint32_t last_request; /* its index, plus one */
    bool is_root;
};

struct session {
    double sampling_u;
    size_t last_request;
};

static enum session_source choose_source(const struct trace_load *load, const struct links *links)
{
    enum session_source best = load->trace.has_hashes ? SESSIONS_FROM_PREFIXES : SESSIONS_FROM_ROWS;
    if (links->link_count > 0) {
        return SESSIONS_FROM_PARENTS;
    }
    for (size_t index = 0; index < load->trace.request_count; index++) {
        if (load->rows[index].session.is_given) {
            return SESSIONS_FROM_IDS;
        }
        best = isnan(load->rows[index].request.sampling_u) ? best : SESSIONS_FROM_SAMPLING_U;
    }
    return best;
}

static bool is_hub(const struct segment_use *use, size_t request_count)
{
    return use->way_count >= MANY_WAYS ||
           (size_t)use->way_count * use->request_count >= HUB_WEIGHT * request_count;
}

static struct segment_use *find_root(const struct paired_trace *trace)
{
    struct segment_use *uses = memory_allocate(paired_segment_limit(trace), sizeof *uses);
    for (size_t index = 0; index < trace->request_count; index++) {
        const uint32_t *segments = trace->requests[index].segments;
        size_t count = paired_segment_count(trace, &trace->requests[index]);
        for (size_t place = 0; place < count; place++) {
            if (uses[segments[place]].request_count++ == 0 && place > 0) {
                uses[segments[place - 1]].way_count++;
            }
        }
    }
    for (size_t index = 0; index < trace->request_count; index++) {
        const uint32_t *segments = trace->requests[index].segments;
        bool is_root = false;
        for (size_t place = paired_segment_count(trace, &trace->requests[index]); place-- > 0;) {
            struct segment_use *use = &uses[segments[place]];
            use->is_root |= is_root || is_hub(use, trace->request_count);
            is_root = use->is_root;
        }
    }
    return uses;
}

/* Also finds its parent: the latest request to have shared the most with it, unless they came at
 * one time, which a turn and its reply cannot. */
static struct group group_by_prefix(struct paired_trace *trace, size_t index,
                                    struct segment_use *uses)
{
    struct paired_request *request = &trace->requests[index];
    struct group group = {SESSIONS_FROM_ROWS, 0, index};
    size_t count = paired_segment_count(trace, request);
    for (size_t place = 0; place < count; place++) {
        struct segment_use *use = &uses[request->segments[place]];
        if (use->is_root) {
            continue;
        }
        if (group.source == SESSIONS_FROM_ROWS) {
            group = (struct group){SESSIONS_FROM_PREFIXES, 0, request->segments[place]};
        }
        if (use->last_request > 0) {
            const struct paired_request *last = &trace->requests[use->last_request - 1];
            request->parent =
                last->arrival_s < request->arrival_s ? use->last_request - 1 : last->parent;
        }
        use->last_request = (uint32_t)index + 1;
    }
    return group;
}

static struct group group_by_names(const struct trace_load *load, struct links *links, size_t index)
{
    const struct origin_row *row = &load->rows[index];
    size_t turn = row->link.turn != NO_TURN ? row->link.turn : row->link.parent;
    if (row->session.is_given) {
        return (struct group){SESSIONS_FROM_IDS, row->scope, row->session.value};
    }
    if (load->session_source == SESSIONS_FROM_PARENTS && turn != NO_TURN) {
        const struct turn *root = links_root(links, turn);
        return root->session.is_given
                   ? (struct group){SESSIONS_FROM_IDS, row->scope, root->session.value}
                   : (struct group){SESSIONS_FROM_PARENTS, row->scope, root->id};
    }
    if (load->session_source == SESSIONS_FROM_SAMPLING_U && !isnan(row->request.sampling_u)) {
        return (struct group){SESSIONS_FROM_SAMPLING_U, row->scope,
                              (uint64_t)ldexp(row->request.sampling_u, 63)};
    }
    return (struct group){SESSIONS_FROM_ROWS, 0, index};
}

/* From the session's name where it has one, so that it is the same in any part of the trace. */
static double draw_sampling_u(struct group group, const struct paired_request *first, uint64_t seed)
{
    const int mantissa_bits = 53;
    if (!isnan(first->sampling_u)) {
        return fmin(first->sampling_u, nextafter(1, 0));
    }
    uint64_t name = group.source <= SESSIONS_FROM_IDS ? group.value : first->id;
    return ldexp((double)(random_word(seed, name) >> (64 - mantissa_bits)), -mantissa_bits);
}

/* A link counts if it leads to an earlier request of the same session. */
static void follow_links(struct trace_load *load, const struct links *links)
{
    struct paired_request *requests = load->trace.requests;
    size_t *successors = memory_allocate(links->turn_count, sizeof *successors); /* index + 1 */
    for (size_t index = 0; index < load->trace.request_count; index++) {
        struct link link = load->rows[index].link;
        size_t successor = link.parent != NO_TURN ? successors[link.parent] : 0;
        if (successor > 0 && requests[successor - 1].session == requests[index].session) {
            requests[index].parent = successor - 1;
        }
        if (link.turn != NO_TURN) {
            successors[link.turn] = index + 1;
        }
    }
    free(successors);
}

void load_find_sessions(struct trace_load *load, struct links *links, uint64_t seed)
{
    struct paired_trace *trace = &load->trace;
    enum session_source source = choose_source(load, links);
    struct segment_use *uses = source == SESSIONS_FROM_PREFIXES ? find_root(trace) : NULL;
    struct session *sessions = memory_allocate(trace->request_count, sizeof *sessions);
    struct key_map numbers = {0};
    load->session_source = source;
    for (size_t index = 0; index < trace->request_count; index++) {
        struct paired_request *request = &trace->requests[index];
        struct group group =
            uses != NULL ? group_by_prefix(trace, index, uses) : group_by_names(load, links, index);
        size_t next = numbers.count;
        request->session =
            key_map_add(&numbers, (uint64_t)group.source << 32 | group.scope, group.value, next);
        struct session *session = &sessions[request->session];
        if (request->session == next) {
            *session = (struct session){draw_sampling_u(group, request, seed), NO_PARENT};
        }
        if (source == SESSIONS_FROM_IDS || source == SESSIONS_FROM_SAMPLING_U) {
            request->parent = session->last_request;
        }
        load->overruled_count += !isnan(request->sampling_u) &&
                                 fmin(request->sampling_u, nextafter(1, 0)) != session->sampling_u;
        request->sampling_u = session->sampling_u;
        session->last_request = index;
    }
    if (source == SESSIONS_FROM_PARENTS) {
        follow_links(load, links);
    }
    key_map_destroy(&numbers);
    free(sessions);
    free(uses);
}
