#include "report/combine.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "report/manifest.h"
#include "report/publish.h"
#include "result/journal.h"
#include "result/judge.h"
#include "result/merge.h"
#include "result/record_json.h"

static void keep_once(struct run_set *set, const struct stored_run *run)
{
    for (size_t index = 0; index < set->count; index++) {
        if (string_equal(set->runs[index].folder.text, run->folder.text)) {
            record_destroy(run->record);
            return;
        }
    }
    APPEND(set->runs, set->count, *run);
}

static enum status open_members(const struct stored_run *merged, struct run_set *set,
                                struct error *error)
{
    if (merged->is_altered) {
        return FAIL(error, STATUS_BAD_INPUT, "%s differs from its checksums; see assay verify",
                    merged->folder.text);
    }
    TRY(manifest_examine_folder(merged->folder.text, NULL, error));
    for (size_t index = 0; index < merged->record->member_count; index++) {
        struct stored_run member;
        struct path path = path_join(merged->folder.text, merged->record->members[index].path);
        TRY(stored_run_open(path.text, &member, error));
        keep_once(set, &member);
    }
    return STATUS_OK;
}

enum status run_set_open(const struct strings *paths, struct run_set *set, struct error *error)
{
    for (size_t index = 0; index < paths->count; index++) {
        struct stored_run run;
        TRY(stored_run_open(paths->items[index], &run, error));
        if (run.record->member_count == 0) {
            keep_once(set, &run);
            continue;
        }
        enum status status = open_members(&run, set, error);
        record_destroy(run.record);
        TRY(status);
    }
    return STATUS_OK;
}

void run_set_destroy(struct run_set *set)
{
    for (size_t index = 0; index < set->count; index++) {
        record_destroy(set->runs[index].record);
    }
    free(set->runs);
    *set = (struct run_set){0};
}

enum copying {
    COPY_ALL,
    COPY_RAW,
    COPY_RAW_BUT_SPEC,
};

static enum status copy_file(const char *from, const char *to, struct error *error)
{
    struct stat information;
    if (lstat(from, &information) != 0 || !S_ISREG(information.st_mode)) {
        return FAIL(error, STATUS_BAD_INPUT, "%s is not a plain file; remove it from the run",
                    from);
    }
    return file_copy(from, to, error);
}

static enum status copy_run(const struct stored_run *run, const char *folder, enum copying copying,
                            struct error *error)
{
    struct strings files = {0};
    enum status status = folder_walk(run->folder.text, &files, error);
    for (size_t index = 0; status == STATUS_OK && index < files.count; index++) {
        const char *file = files.items[index];
        bool is_remade = is_published_file(file) || string_ends_with(file, ".partial") ||
                         (copying == COPY_RAW_BUT_SPEC && string_equal(file, SPEC_FILE));
        if (copying == COPY_ALL || !is_remade) {
            status = copy_file(path_join(run->folder.text, file).text, path_join(folder, file).text,
                               error);
        }
    }
    strings_destroy(&files);
    return status;
}

static enum status judge_by_own_spec(const struct stored_run *run, struct record *record,
                                     struct error *error)
{
    struct path path = path_join(run->folder.text, SPEC_FILE);
    struct spec *spec = NULL;
    TRY(spec_load(file_exists(path.text) ? path.text : NULL, &spec, error));
    record_judge(record, spec, run->folder.text);
    spec_destroy(spec);
    return STATUS_OK;
}

static enum status note_source(const struct stored_run *run, struct record *record,
                               struct error *error)
{
    struct path path = path_join(run->folder.text, run->is_rebuilt ? JOURNAL_FILE : RESULT_FILE);
    return record_add_file(record, path.text, error);
}

/* The gates of `diff` and `verify` come from no spec, so judging again would only lose them. */
static bool is_judged_by_spec(const struct record *record)
{
    const char *kind = record->subject_count > 0 ? record->subjects[0].kind : NULL;
    return !string_equal(kind, "comparison") && !string_equal(kind, "evidence");
}

static bool needs_judging(const struct stored_run *run, const struct combination *combination)
{
    return (combination->judges && is_judged_by_spec(run->record)) || run->is_rebuilt ||
           run->is_altered;
}

/* Carries one run over into `record`, which so far holds only its own command. */
static enum status carry_over(struct stored_run *run, const struct combination *combination,
                              const char *folder, struct record *record, struct error *error)
{
    struct record *source = run->record;
    if (source->measured_by.count == 0) {
        source->measured_by = source->command;
        source->command = (struct strings){0};
    }
    strings_destroy(&source->command);
    json_object *fragment = record_to_fragment(source);
    enum status status = record_absorb(record, fragment, error);
    json_object_put(fragment);
    TRY(status);
    record->verdict = source->verdict;
    TRY(note_source(run, record, error));
    bool has_new_spec = combination->spec != NULL && needs_judging(run, combination);
    TRY(copy_run(run, folder, has_new_spec ? COPY_RAW_BUT_SPEC : COPY_RAW, error));
    if (has_new_spec) {
        record_judge(record, combination->spec, run->folder.text);
        return spec_store(combination->spec, folder, record, error);
    }
    return needs_judging(run, combination) ? judge_by_own_spec(run, record, error) : STATUS_OK;
}

static struct path unused_name(const struct record *merged, const struct stored_run *run)
{
    struct text stem = {0};
    text_append_printable(&stem, path_name(run->folder.text));
    struct path name = path_format("%s", text_string(&stem));
    int number = 1;
    for (size_t index = 0; index < merged->member_count;) {
        if (string_equal(merged->members[index++].name, name.text)) {
            name = path_format("%s-%d", text_string(&stem), ++number);
            index = 0;
        }
    }
    text_destroy(&stem);
    return name;
}

/* A run that is not judged again is copied byte for byte, so its own checksums still hold. */
static enum status add_member(struct stored_run *run, const struct combination *combination,
                              const char *folder, struct record *merged, struct error *error)
{
    struct path name = unused_name(merged, run);
    struct path relative = path_join("runs", name.text);
    struct path path = path_join(folder, relative.text);
    TRY(folder_create(path.text, error));
    TRY(note_source(run, merged, error));
    if (!needs_judging(run, combination)) {
        record_merge(merged, run->record, name.text, relative.text);
        return copy_run(run, path.text, COPY_ALL, error);
    }
    struct record *member = record_create();
    for (size_t index = 0; index < merged->command.count; index++) {
        strings_add(&member->command, merged->command.items[index]);
    }
    enum status status = carry_over(run, combination, path.text, member, error);
    if (status == STATUS_OK) {
        record_merge(merged, member, name.text, relative.text);
        status = publish(member, path.text, error);
    }
    record_destroy(member);
    return status;
}

static enum status require_outside(const struct run_set *set, const char *folder,
                                   struct error *error)
{
    struct path real;
    if (realpath(folder, real.text) == NULL) {
        return FAIL_ERRNO(error, STATUS_SYSTEM, "cannot open %s", folder);
    }
    for (size_t index = 0; index < set->count; index++) {
        if (string_starts_with(real.text, path_join(set->runs[index].folder.text, "").text)) {
            return FAIL(error, STATUS_BAD_INPUT,
                        "the output would lie inside the run %s; choose an --out outside it",
                        set->runs[index].folder.text);
        }
    }
    return STATUS_OK;
}

enum status run_set_combine(struct run_set *set, const struct combination *combination,
                            const char *folder, struct record *record, struct error *error)
{
    TRY(require_outside(set, folder, error));
    if (set->count == 1 && !combination->nests) {
        return carry_over(&set->runs[0], combination, folder, record, error);
    }
    for (size_t index = 0; index < set->count; index++) {
        TRY(add_member(&set->runs[index], combination, folder, record, error));
    }
    record_merge_finish(record);
    combine_compare_speeds(set, record);
    TRY(combine_compare_peers(folder, record, error));
    record->verdict = record_conclude(record);
    return STATUS_OK;
}
