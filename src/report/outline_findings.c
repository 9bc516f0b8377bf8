/* Folding the gates that did not pass into findings. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "report/outline.h"
#include "result/name_index.h"

enum {
    MOST_TITLED_SUBJECTS = 4,
    LONGEST_TITLE = 87, /* a terminal's line, less the verdict */
};

struct ranked_gate {
    const struct gate *gate;
    size_t subject_position;
    size_t subject_gate_count;
};

static int compare_ranks(const void *left, const void *right)
{
    const struct ranked_gate *first = left;
    const struct ranked_gate *second = right;
    if (first->subject_gate_count != second->subject_gate_count) {
        return first->subject_gate_count > second->subject_gate_count ? -1 : 1;
    }
    if (first->subject_position != second->subject_position) {
        return first->subject_position < second->subject_position ? -1 : 1;
    }
    return (first->gate > second->gate) - (first->gate < second->gate);
}

static void order_by_subject(struct finding *finding)
{
    size_t count = finding->gate_count;
    struct name_index subjects = {0};
    struct ranked_gate *ranks = memory_allocate(count, sizeof *ranks);
    size_t *gate_counts = memory_allocate(count, sizeof *gate_counts);
    for (size_t index = 0; index < count; index++) {
        ranks[index].gate = finding->gates[index];
        ranks[index].subject_position = name_index_add(&subjects, finding->gates[index]->subject);
        gate_counts[ranks[index].subject_position]++;
    }
    for (size_t index = 0; index < count; index++) {
        ranks[index].subject_gate_count = gate_counts[ranks[index].subject_position];
    }
    qsort(ranks, count, sizeof *ranks, compare_ranks);
    for (size_t index = 0; index < count; index++) {
        finding->gates[index] = ranks[index].gate;
    }
    free(gate_counts);
    free(ranks);
    name_index_destroy(&subjects);
}

/* As many as leave room for the count of the rest. Returns whether that is all of them. */
static bool append_subjects(struct outline *outline, const struct strings *subjects,
                            struct text *title)
{
    text_append(title, " on ");
    size_t most = MOST_TITLED_SUBJECTS;
    while (most > 1 &&
           title->length + strlen(outline_list(outline, subjects, most)) > LONGEST_TITLE) {
        most--;
    }
    text_append(title, outline_list(outline, subjects, most));
    return subjects->count <= most;
}

/* Gates that differ only in their labels count as one name, which is then shown without them. */
static void make_title(struct outline *outline, struct finding *finding)
{
    const struct gate *first = finding->gates[0];
    const char *first_name = outline_name(outline, first->name, first->labels);
    struct name_index names = {0};
    struct name_index subjects = {0};
    finding->has_one_name = true;
    for (size_t index = 0; index < finding->gate_count; index++) {
        const struct gate *gate = finding->gates[index];
        finding->has_one_name &=
            string_equal(outline_name(outline, gate->name, gate->labels), first_name);
        name_index_add(&names, gate->name);
        name_index_add(&subjects, outline_gate_subject(outline, gate));
    }
    finding->has_one_subject = subjects.names.count == 1;
    finding->titles_every_subject = true;
    struct text title = {0};
    text_append(&title, finding->has_one_name ? first_name : first->name);
    size_t other_count = names.names.count - 1;
    if (other_count > 0) {
        text_format(&title, " and %zu other gate%s", other_count, other_count > 1 ? "s" : "");
    }
    if (!finding->has_one_subject || !string_equal(first->subject, outline->title)) {
        finding->titles_every_subject = append_subjects(outline, &subjects.names, &title);
    }
    finding->title = pool_take_text(&outline->pool, &title);
    name_index_destroy(&names);
    name_index_destroy(&subjects);
}

struct finding finding_create(struct outline *outline, const struct gate **gates, size_t count)
{
    struct finding finding = {.gates = gates, .gate_count = count};
    order_by_subject(&finding);
    make_title(outline, &finding);
    return finding;
}

/* The caller frees it. */
static char *explanation_of(const struct gate *gate)
{
    return string_format(
        "%d\n%s\n%s\n%s", (int)gate->verdict, gate->cause != NULL ? gate->cause : gate->reason,
        gate->next_step != NULL ? gate->next_step : "", gate->waiver != NULL ? gate->waiver : "");
}

/* What must never happen, like a wrong bit or an Xid, is likelier a cause than a symptom; so is a
 * node that its pairs point at. */
static bool is_likely_cause(const struct gate *gate)
{
    return gate->maximum == 0 || string_equal(gate->name, "node");
}

static void gather(struct outline *outline, struct name_index *positions, enum verdict verdict,
                   bool wants_causes)
{
    const struct record *record = outline->record;
    for (size_t index = 0; index < record->gate_count; index++) {
        const struct gate *gate = &record->gates[index];
        if (gate->verdict != verdict || is_likely_cause(gate) != wants_causes) {
            continue;
        }
        char *explanation = explanation_of(gate);
        size_t position = name_index_add(positions, explanation);
        free(explanation);
        if (position == outline->finding_count) {
            APPEND(outline->findings, outline->finding_count, (struct finding){0});
        }
        APPEND(outline->findings[position].gates, outline->findings[position].gate_count, gate);
    }
}

void outline_gather_findings(struct outline *outline)
{
    struct name_index positions = {0};
    for (int verdict = VERDICT_COUNT - 1; verdict >= VERDICT_WAIVED; verdict--) {
        gather(outline, &positions, (enum verdict)verdict, true);
        gather(outline, &positions, (enum verdict)verdict, false);
    }
    name_index_destroy(&positions);
    for (size_t index = 0; index < outline->finding_count; index++) {
        struct finding *finding = &outline->findings[index];
        *finding = finding_create(outline, finding->gates, finding->gate_count);
    }
}
