/* Bundles, and the stored runs in them. The first file's name says what is done:
 *
 *   bundle.tar    it is verified
 *   COMMAND/...   COMMAND/a and any COMMAND/b are runs, to `report`, `judge`, `diff`,
 *                 `bundle` or `redact` (a bundle with --redact)
 *
 * What assay writes from them must open again, and a bundle that it writes must pass `verify`. */
#include "report/bundle.h"

#include <string.h>

#include "fuzz/runs.h"
#include "fuzz/target.h"
#include "report/diff.h"
#include "report/verify.h"

static enum status combine(const struct strings *runs, bool judges, const char *out,
                           struct record *record, struct error *error)
{
    struct run_set set = {0};
    struct combination combination = {.judges = judges, .spec = built_in_spec()};
    REQUIRE_OK(folder_create(out, error));
    enum status status = run_set_open(runs, &set, error);
    if (status == STATUS_OK) {
        status = run_set_combine(&set, &combination, out, record, error);
    }
    if (status == STATUS_OK) {
        check_publishing(record, out);
    }
    run_set_destroy(&set);
    return status;
}

static enum status compare(const struct strings *runs, const char *out, struct record *record,
                           struct error *error)
{
    struct diff_side sides[2] = {0};
    enum status status = diff_side_open(runs->items[0], record, &sides[0], error);
    if (status == STATUS_OK) {
        status = diff_side_open(runs->items[runs->count - 1], record, &sides[1], error);
    }
    if (status == STATUS_OK) {
        diff(sides, 1, record);
        check_publishing(record, out);
    }
    diff_side_destroy(&sides[0]);
    diff_side_destroy(&sides[1]);
    return status;
}

static enum status pack(const struct strings *runs, bool redacts, const char *out,
                        struct record *record, struct error *error)
{
    struct run_set set = {0};
    struct text summary = {0};
    struct path path = path_format("%s.tar.gz", out);
    enum status status = run_set_open(runs, &set, error);
    if (status == STATUS_OK) {
        status = bundle_write(&set, &(struct bundle_request){path.text, redacts}, record, &summary,
                              error);
    }
    if (status == STATUS_OK) {
        struct record *verified = record_create();
        REQUIRE_OK(verify(path.text, verified, error));
        REQUIRE(verified->verdict == VERDICT_PASS);
        record_destroy(verified);
    }
    text_destroy(&summary);
    run_set_destroy(&set);
    return status;
}

static enum status use_runs(const char *folder, const char *command, struct record *record,
                            struct error *error)
{
    struct path out = path_join(folder, "the result");
    struct path paths[] = {path_format("%s/%s/a", folder, command),
                           path_format("%s/%s/b", folder, command)};
    struct strings runs = {(char *[]){paths[0].text, paths[1].text},
                           file_exists(paths[1].text) ? 2 : 1};
    if (string_equal(command, "diff")) {
        return compare(&runs, out.text, record, error);
    }
    if (string_equal(command, "bundle") || string_equal(command, "redact")) {
        return pack(&runs, string_equal(command, "redact"), out.text, record, error);
    }
    return combine(&runs, string_equal(command, "judge"), out.text, record, error);
}

enum status fuzz_bundle(struct trial trial, struct error *error)
{
    struct path first = trial_write_files(trial);
    char *command = first.text + strlen(trial.folder) + 1;
    char *slash = strchr(command, '/');
    struct record *record = record_create();
    enum status status = STATUS_OK;
    strings_add(&record->command, "assay");
    if (slash != NULL) {
        *slash = '\0';
        strings_add(&record->command, command);
        status = use_runs(trial.folder, command, record, error);
    } else {
        status = verify(first.text, record, error);
    }
    record_destroy(record);
    return status;
}
