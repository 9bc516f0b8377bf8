/* What an audit has counted. Private to audit.c, which counts, and audit_report.c. */
#pragma once

#include "trace/audit.h"
#include "trace/block_tree.h"
#include "trace/contract.h"
#include "trace/links.h"
#include "trace/row_writer.h"
#include "trace/tallies.h"

struct audit {
    const struct audit_settings *settings;
    const char *folder;
    const char *name;   /* of its subject */
    const char *prefix; /* of its tables' files */
    struct trace_reader *reader;

    uint64_t row_count;
    struct row_writer excluded; /* opened for the first such row */
    struct row_faults excluded_rows;
    struct row_faults lost_responses; /* those of them that show a response */

    struct length_tally inputs;
    struct length_tally outputs;
    struct length_tally totals;

    double first_s;
    double last_s;
    double previous_s;
    uint32_t previous_scope;
    struct row_faults unordered_rows;
    struct rate_tally rates;

    /* A prompt may join the tree one row late, by when what it needs there has been fetched. */
    struct trace_row waiting; /* it has no hashes if none waits */
    struct hash_list waiting_hashes;
    struct block_tree tree;
    struct contract_evidence evidence;
    uint64_t block_count;
    uint64_t hit_block_count;

    struct links links;
    struct key_map sessions;
    uint64_t lone_count; /* of requests that name no session and no turn */
};

enum status audit_report(const struct audit *audit, struct record *record, struct error *error);
