#include "result/check_gates.h"

#include <stdlib.h>

#include "base/memory.h"
#include "result/hardware.h"

/* A check of the fabric chooses what to measure and reports on nodes, ports or groups, so no list
 * of names can hold it to account. It must still leave something that starts with its prefix. */
static const struct {
    const char *check;
    const char *prefix;
} outputs[] = {
    {"preflight", "preflight."},
    {"collectives", "nccl."},
    {"rdma", "rdma."},
    {"pairs", NULL},
};

/* Where a kind of check has left something. */
struct traces {
    struct name_index hosts;
    bool is_shared; /* in a group or a pair table, which speaks for every host */
};

static void explain_unfinished(const struct check *check, struct pool *pool, struct gate *gate)
{
    const char *log = check->log != NULL ? check->log : "the log";
    switch (check->status) {
    case CHECK_TIMED_OUT:
        gate->cause = "A device or its driver hung, or is far slower than it should be.";
        gate->next_step = "Look for Xid lines in the kernel log; reset the device or reboot, and "
                          "run again.";
        break;
    case CHECK_CRASHED:
    case CHECK_ERROR:
        gate->cause = "A device, its driver, a library or the disk failed under the check.";
        gate->next_step = pool_format(pool, "Read %s and the kernel log, and run again.", log);
        break;
    default:
        gate->next_step = "Remove what stopped it, and run again.";
    }
    if (string_equal(check->name, "evidence")) {
        gate->cause = "The run folder was edited or damaged after the run.";
        gate->next_step = "Use the original folder; assay verify names every difference.";
    }
}

/* In the same words for every log, so that they make one finding. */
static void explain_broken_log(const struct check *check, struct gate *gate)
{
    if (string_equal(check->name, "input")) {
        gate->cause = "A file could not be read in full, so a log may be missing.";
        gate->next_step = "Copy it again, or leave it out.";
    } else {
        gate->cause = "The tool failed, hung or was stopped, or its log was copied only in part.";
        gate->next_step = "Read the log's last lines and the kernel log; then run the tool again, "
                          "or import the whole log.";
    }
}

static struct traces find_traces(const struct record *record, const char *prefix)
{
    struct traces traces = {0};
    json_object *groups = json_get(record->environment, "groups");
    for (size_t index = 0; prefix != NULL && index < record->measurement_count; index++) {
        const struct measurement *measurement = &record->measurements[index];
        if (string_starts_with(measurement->name, prefix)) {
            char *host = subject_host(measurement->subject);
            name_index_add(&traces.hosts, host);
            traces.is_shared |= json_get(groups, host) != NULL;
            free(host);
        }
    }
    for (size_t index = 0; index < record->table_count; index++) {
        traces.is_shared |= record->tables[index].kind == TABLE_PAIRS && prefix == NULL;
    }
    return traces;
}

static struct gate incomplete_gate(const struct check *check, const char *reason, struct pool *pool)
{
    const char *name = pool_format(pool, "check.%s", check->name);
    struct gate gate = gate_make(name, check->subject, VERDICT_INCOMPLETE);
    gate.reason = reason;
    gate.source = "assay: what did not run never passes";
    return gate;
}

static void judge_output(struct record *record, const char *name, const char *prefix,
                         struct pool *pool)
{
    struct traces traces = find_traces(record, prefix);
    for (size_t index = 0; !traces.is_shared && index < record->check_count; index++) {
        const struct check *check = &record->checks[index];
        bool has_traces = string_equal(check->subject, CLUSTER_SUBJECT)
                              ? traces.hosts.names.count > 0
                              : name_index_find(&traces.hosts, check->subject) != NAME_ABSENT;
        if (check->status == CHECK_COMPLETED && string_equal(check->name, name) && !has_traces) {
            struct gate gate = incomplete_gate(check, "it ended without measuring anything", pool);
            gate.next_step = "Make sure that the devices and ports can be used, and run again.";
            record_add_gate(record, &gate);
        }
    }
    name_index_destroy(&traces.hosts);
}

void checks_judge(struct record *record)
{
    struct pool pool = {0};
    bool is_import = record_is_made_by(record, "import");
    for (size_t index = 0; index < record->check_count; index++) {
        const struct check *check = &record->checks[index];
        if (check->status != CHECK_COMPLETED && check->status != CHECK_SKIPPED) {
            const char *reason = check->reason != NULL ? check->reason : "it never started";
            struct gate gate = incomplete_gate(check, reason, &pool);
            if (is_import) {
                explain_broken_log(check, &gate);
            } else if (record_is_made_by(record, "trace")) {
                gate.next_step =
                    "Remove what stopped it, and run again; a campaign takes --resume.";
            } else {
                explain_unfinished(check, &pool, &gate);
            }
            record_add_gate(record, &gate);
        }
    }
    for (size_t index = 0; !is_import && index < COUNT_OF(outputs); index++) {
        judge_output(record, outputs[index].check, outputs[index].prefix, &pool);
    }
    pool_destroy(&pool);
}
