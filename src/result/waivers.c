#include "result/waivers.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "result/name_index.h"

#define ANY_SUBJECT "*"

/* The waivers in chains, one for each subject that is written out and one for all patterns, so that
 * a gate is not tried against those of a thousand other nodes. */
struct chains {
    const struct layer *site;
    struct name_index subjects; /* in lower case */
    size_t *firsts;             /* for each subject, a waiver's index; the count ends a chain */
    size_t *nexts;
};

static bool names_gate(const struct waiver *waiver, const struct gate *gate)
{
    return selector_matches(&waiver->selector, gate->name, gate->subject, gate->labels);
}

bool waivers_cover(const struct spec *spec, const struct gate *gate)
{
    for (size_t index = 0; spec->site != NULL && index < spec->site->waiver_count; index++) {
        if (names_gate(&spec->site->waivers[index], gate)) {
            return true;
        }
    }
    return false;
}

static char *key_of(const char *subject)
{
    char *key = string_copy(subject);
    for (char *letter = key; *letter != '\0'; letter++) {
        *letter = (char)tolower((unsigned char)*letter);
    }
    return key;
}

static struct chains chains_create(const struct layer *site)
{
    size_t count = site->waiver_count;
    struct chains chains = {.site = site,
                            .firsts = memory_allocate(count, sizeof(size_t)),
                            .nexts = memory_allocate(count, sizeof(size_t))};
    for (size_t index = count; index-- > 0;) {
        const char *subject = site->waivers[index].selector.subject;
        bool is_plain = subject != NULL && strpbrk(subject, "*?[\\") == NULL;
        char *key = key_of(is_plain ? subject : ANY_SUBJECT);
        size_t known_count = chains.subjects.names.count;
        size_t place = name_index_add(&chains.subjects, key);
        chains.nexts[index] = place < known_count ? chains.firsts[place] : count;
        chains.firsts[place] = index;
        free(key);
    }
    return chains;
}

/* The index of the first waiver that names the gate, or else their count. */
static size_t find_waiver(const struct chains *chains, const struct gate *gate)
{
    const char *subjects[] = {gate->subject, subject_short_name(gate->subject), ANY_SUBJECT};
    size_t found = chains->site->waiver_count;
    for (size_t chain = 0; chain < COUNT_OF(subjects); chain++) {
        char *key = key_of(subjects[chain]);
        size_t place = name_index_find(&chains->subjects, key);
        free(key);
        size_t index = place != NAME_ABSENT ? chains->firsts[place] : found;
        for (; index < found; index = chains->nexts[index]) {
            found = names_gate(&chains->site->waivers[index], gate) ? index : found;
        }
    }
    return found;
}

bool *waivers_apply(const struct layer *site, struct record *record, size_t first)
{
    bool *is_used = memory_allocate(site->waiver_count, sizeof *is_used);
    struct chains chains = chains_create(site);
    for (size_t index = first; index < record->gate_count; index++) {
        struct gate *gate = &record->gates[index];
        bool can_be_waived = gate->verdict >= VERDICT_WARN && gate->verdict != VERDICT_INCOMPLETE;
        size_t found = can_be_waived ? find_waiver(&chains, gate) : site->waiver_count;
        if (found < site->waiver_count) {
            gate->verdict = VERDICT_WAIVED;
            gate->waiver = pool_copy(&record->pool, site->waivers[found].reason);
            is_used[found] = true;
        }
    }
    name_index_destroy(&chains.subjects);
    free(chains.firsts);
    free(chains.nexts);
    return is_used;
}
