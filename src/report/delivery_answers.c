/* The four answers to a blocker, each with what to type, or with why it is not open. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "report/delivery.h"

enum {
    MOST_COMMANDS = 4,
    MOST_WAIVERS = 24,
};

static void show_code(struct document *document, struct text *lines)
{
    document->markup->code(&document->page, text_string(lines));
    text_destroy(lines);
}

static void append_comment(struct text *lines, const char *comment)
{
    if (*comment != '\0') {
        text_append(lines, "# ");
        text_append_printable(lines, comment);
        text_append(lines, "\n");
    }
}

void delivery_write_commands(struct document *document, const struct delivered_run *const *runs,
                             size_t count, size_t most)
{
    struct text lines = {0};
    for (size_t index = 0; index < count && index < most; index++) {
        append_comment(&lines, runs[index]->advice);
        text_append_printable(&lines, runs[index]->command);
        text_append(&lines, "\n");
    }
    if (count > most) {
        text_format(&lines, "# manifest.json has the commands of %zu more runs.\n", count - most);
    }
    if (count > 0) {
        show_code(document, &lines);
    }
}

/* A JSON string is a YAML one. In a pattern, a backslash makes a character stand for itself. */
static void append_quoted(struct text *yaml, const char *string, bool is_pattern)
{
    struct text literal = {0};
    for (; *string != '\0'; string++) {
        text_append(&literal, is_pattern && strchr("*?[\\", *string) != NULL ? "\\" : "");
        text_append_bytes(&literal, string, 1);
    }
    json_object *value = json_new_string(text_string(&literal));
    text_append(yaml, json_to_line(value));
    json_object_put(value);
    text_destroy(&literal);
}

/* The reason is left empty, which a spec refuses: a waiver cannot be pasted without thought. */
static void append_waiver(struct text *yaml, const struct gate *gate)
{
    text_append(yaml, "  - gate: ");
    append_quoted(yaml, gate->name, true);
    text_append(yaml, "\n    subject: ");
    append_quoted(yaml, gate->subject, true);
    json_object *labels = json_object_new_object();
    json_merge(labels, gate->labels);
    json_object_object_del(labels, "run");
    const char *separator = "\n    labels: {";
    JSON_FOR_EACH (label, labels) {
        const char *key = json_member_key(label);
        text_append(yaml, separator);
        if (key[strspn(key, "abcdefghijklmnopqrstuvwxyz_")] == '\0') {
            text_append(yaml, key);
        } else {
            append_quoted(yaml, key, false);
        }
        text_format(yaml, ": %s", json_to_line(json_member_value(label)));
        separator = ", ";
    }
    text_append(yaml, json_first_member(labels) != NULL ? "}" : "");
    text_append(yaml, "\n    reason: \"\"  # why, who agreed, and until when\n");
    json_object_put(labels);
}

static void append_command(struct text *lines, const char *const *words)
{
    struct strings list = {0};
    for (; *words != NULL; words++) {
        strings_add(&list, *words);
    }
    struct text command = {0};
    strings_append_command(&list, &command);
    text_append_printable(lines, text_string(&command));
    text_append(lines, "\n");
    text_destroy(&command);
    strings_destroy(&list);
}

/* The spec is edited as a copy, since the bundle must stay as its checksums have it. A comparison
 * with the peers in other runs needs them all. */
static void write_judging(struct delivery *delivery, struct document *document,
                          const struct blocker *blocker)
{
    struct pool *pool = &delivery->outline.pool;
    bool needs_all = blocker->run_count == 0 || blocker->run_count > MOST_COMMANDS ||
                     string_starts_with(blocker->finding.gates[0]->name, PEER_GATE_PREFIX);
    struct text lines = {0};
    for (size_t index = 0; index < (needs_all ? 1 : blocker->run_count); index++) {
        const struct delivered_run *run =
            blocker->run_count > 0 ? blocker->runs[index] : delivery->runs;
        const char *stem = needs_all ? delivery->top : run->member->name;
        const char *spec = pool_format(pool, "%s-agreed.yaml", stem);
        if (run->has_spec) {
            const char *stored = pool_copy(pool, path_join(run->path, SPEC_FILE).text);
            append_command(&lines, (const char *[]){"cp", "-n", stored, spec, NULL});
        }
        append_comment(&lines,
                       pool_format(pool, "%s %s, then:", run->has_spec ? "Edit" : "Write", spec));
        append_command(&lines,
                       (const char *[]){"assay", "judge", needs_all ? delivery->top : run->path,
                                        "--spec", spec, "--out",
                                        pool_format(pool, "%s-agreed", stem), NULL});
    }
    document_paragraph(document, "A waiver or a new limit needs no new measurement:");
    show_code(document, &lines);
}

static void write_waiver(struct document *document, const struct finding *finding)
{
    document_statement(document, "Waive",
                       "Accept it as it is. Add this to the spec's waivers, with the reason, which "
                       "then shows in every report.");
    struct text yaml = {0};
    text_append(&yaml, "waivers:\n");
    for (size_t index = 0; index < finding->gate_count && index < MOST_WAIVERS; index++) {
        append_waiver(&yaml, finding->gates[index]);
    }
    if (finding->gate_count > MOST_WAIVERS) {
        text_format(&yaml,
                    "  # %zu more are alike. A gate or a subject may be a pattern: \"node1*\".\n",
                    finding->gate_count - MOST_WAIVERS);
    }
    show_code(document, &yaml);
}

static void answer_unreachable(struct document *document, const struct blocker *blocker)
{
    document_statement(document, "Revise the standard",
                       "If the hardware is what was ordered, agree on a target below its ceiling, "
                       "and put it in the spec with its source.");
    document_statement(
        document, "Repair",
        "If it is not, say which parts are missing or down, and when they will be in "
        "service.");
    document_statement(document, "Fixed, so rerun",
                       "Only once the hardware has changed: no setting lifts a ceiling.");
    delivery_write_commands(document, blocker->runs, blocker->run_count, MOST_COMMANDS);
}

static const char *describe_revision(const struct blocker *blocker)
{
    const struct gate *gate = blocker->finding.gates[0];
    if (string_starts_with(gate->name, "environment.")) {
        return "Agree that the reference is other than it says, change its 'environment:', and "
               "compare again.";
    }
    if (gate->verdict == VERDICT_INCOMPLETE || !blocker->is_waivable) {
        return NULL;
    }
    if (string_ends_with(gate->name, "errors")) {
        return "Not advised: a result with wrong bits is of no use at any limit.";
    }
    return "If the limit is wrong for this hardware, agree on another, and put it in the spec with "
           "its source.";
}

void delivery_write_answers(struct delivery *delivery, struct document *document,
                            const struct blocker *blocker)
{
    enum verdict verdict = blocker->finding.gates[0]->verdict;
    bool is_for_tester = blocker->owners == OWNED_BY(OWNER_TESTER);
    if (verdict == VERDICT_UNREACHABLE) {
        answer_unreachable(document, blocker);
    } else {
        document_statement(document, is_for_tester ? "Rerun" : "Fixed, so rerun",
                           is_for_tester ? "Bundle the new run in place of the old."
                                         : "Say what was changed, and send the new run.");
        delivery_write_commands(document, blocker->runs, blocker->run_count, MOST_COMMANDS);
        document_statement(document, "Repair",
                           is_for_tester
                               ? NULL
                               : "Say what will be repaired or replaced, and by when. The "
                                 "blocker stays open until the rerun passes.");
        document_statement(document, "Revise the standard", describe_revision(blocker));
    }
    if (blocker->is_waivable) {
        write_waiver(document, &blocker->finding);
        write_judging(delivery, document, blocker);
    } else if (verdict == VERDICT_INCOMPLETE) {
        document_statement(document, "Waive", "Not open: what did not run never passes.");
    }
}
