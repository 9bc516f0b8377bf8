#include "trace/campaign/steps.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/durable.h"
#include "base/home.h"
#include "base/memory.h"
#include "result/checksums.h"
#include "result/run_folder.h"
#include "trace/campaign/child.h"
#include "train/stop.h"

#define ERROR_PREFIX "assay: "

/* A larger file, such as a model's weights, is known by its size and its time. */
#define LARGEST_DIGESTED_BYTES (256 * MIB)

enum {
    STATE_FORMAT = 1, /* of the steps' file and the frozen checksums */
    EXIT_OF_BAD_INPUT = 2,
    SIGNAL_CHECK_MS = 100,
};

enum status steps_open(struct steps *steps, const struct agenda *agenda, const char *folder,
                       struct progress *progress, struct error *error)
{
    steps->agenda = agenda;
    steps->progress = progress;
    if (realpath(folder, steps->folder.text) == NULL) {
        return FAIL_ERRNO(error, STATUS_SYSTEM, "cannot find %s", folder);
    }
    struct path path = path_join(folder, STEPS_FILE);
    if (file_exists(path.text)) {
        TRY(json_read_file(path.text, &steps->fingerprints, error));
    } else {
        steps->fingerprints = json_object_new_object();
    }
    double format = json_get_number(steps->fingerprints, "format"); /* absent in the first ones */
    if (format > STATE_FORMAT) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s has format %g, and this assay reads up to %d; use a newer assay", path.text,
                    format, STATE_FORMAT);
    }
    json_set_number(steps->fingerprints, "format", STATE_FORMAT);
    return STATUS_OK;
}

void steps_close(struct steps *steps)
{
    json_object_put(steps->fingerprints);
}

struct path steps_path(const struct steps *steps, struct path name)
{
    return path_join(steps->folder.text, name.text);
}

static void digest_word(struct digester *digester, const char *word)
{
    digester_add(digester, word, strlen(word) + 1);
}

static void digest_contents(const char *path, struct digester *digester)
{
    struct stat facts;
    struct digest digest;
    struct error ignored; /* the step that reads it will say */
    if (stat(path, &facts) != 0 || !S_ISREG(facts.st_mode)) {
        return;
    }
    if ((size_t)facts.st_size > LARGEST_DIGESTED_BYTES) {
        const int64_t marks[] = {facts.st_size, facts.st_mtime};
        digester_add(digester, marks, sizeof marks);
    } else if (digest_file(path, &digest, &ignored) == STATUS_OK) {
        digest_word(digester, digest.hex);
    }
}

/* Only a folder's own files count: one such as "." may hold the campaign itself. */
void steps_digest_path(const struct steps *steps, const char *path, struct digester *digester)
{
    struct path whole = agenda_resolve(steps->agenda, path);
    struct strings names = {0};
    struct error ignored;
    digest_contents(whole.text, digester);
    if (file_is_folder(whole.text) && folder_list(whole.text, &names, &ignored) == STATUS_OK) {
        for (size_t index = 0; index < names.count; index++) {
            digest_contents(path_join(whole.text, names.items[index]).text, digester);
        }
    }
    strings_destroy(&names);
}

void steps_digest_flags(const struct steps *steps, json_object *flags, struct digester *digester)
{
    struct strings names = {0};
    JSON_FOR_EACH (member, flags) {
        strings_add(&names, json_member_key(member));
    }
    strings_sort(&names);
    for (size_t index = 0; index < names.count; index++) {
        const char *value = json_get_string(flags, names.items[index]);
        digest_word(digester, names.items[index]);
        digest_word(digester, value);
        steps_digest_path(steps, value, digester);
    }
    digest_word(digester, "");
    strings_destroy(&names);
}

struct step step_begin(struct path name, const char *command)
{
    struct step step = {.name = name, .digester = digester_create()};
    strings_add(&step.words, path_of_executable().text);
    strings_add(&step.words, "trace");
    strings_add(&step.words, command);
    digest_word(step.digester, command);
    return step;
}

void step_add_incidental(struct step *step, const char *flag, const char *value)
{
    char *word = flag != NULL ? string_format("--%s=%s", flag, value) : string_copy(value);
    strings_add(&step->words, word);
    free(word);
}

void step_depend_on(struct step *step, const char *words)
{
    digest_word(step->digester, words);
}

void step_add_flags(struct step *step, const struct steps *steps, json_object *flags)
{
    JSON_FOR_EACH (member, flags) {
        step_add_incidental(step, json_member_key(member),
                            json_object_get_string(json_member_value(member)));
    }
    steps_digest_flags(steps, flags, step->digester);
}

void step_add_input(struct step *step, const struct steps *steps, const char *flag,
                    const char *path)
{
    step_add_incidental(step, flag, home_expand(path).text);
    steps_digest_path(steps, path, step->digester);
}

/* NULL unless the folder holds a whole, sealed result that reached a verdict. */
static struct record *read_result(const char *folder)
{
    struct stored_run run;
    struct error ignored;
    if (!file_exists(path_join(folder, CHECKSUMS_FILE).text) ||
        stored_run_open(folder, &run, &ignored) != STATUS_OK) {
        return NULL;
    }
    bool is_whole = !run.is_altered && !run.is_rebuilt && run.record->verdict != VERDICT_INCOMPLETE;
    for (size_t index = 0; index < run.record->check_count; index++) {
        enum check_status status = run.record->checks[index].status;
        is_whole &= status == CHECK_COMPLETED || status == CHECK_SKIPPED;
    }
    if (!is_whole) {
        record_destroy(run.record);
    }
    return is_whole ? run.record : NULL;
}

/* A step that was killed before it had written anything of use leaves nothing. */
static enum status set_aside(const char *folder, struct error *error)
{
    durable_tidy(folder);
    rmdir(folder); /* fails unless it is empty */
    struct path aside;
    int number = 0;
    do {
        aside = path_format("%s.superseded-%d", folder, ++number);
    } while (file_exists(aside.text));
    if (file_exists(folder) && rename(folder, aside.text) != 0) {
        return FAIL_ERRNO(error, STATUS_SYSTEM, "cannot move %s aside", folder);
    }
    return STATUS_OK;
}

/* Shows the lines that are whole, and keeps the last error among them. */
static void relay_lines(struct progress *progress, struct text *pending, struct text *complaint)
{
    char *end = NULL;
    while ((end = strchr(text_string(pending), '\n')) != NULL) {
        *end = '\0';
        progress_say(progress, "  %s", pending->data);
        if (string_starts_with(pending->data, ERROR_PREFIX)) {
            text_destroy(complaint);
            text_append(complaint, pending->data + strlen(ERROR_PREFIX));
        }
        text_remove_start(pending, (size_t)(end - pending->data) + 1);
    }
}

/* Until the process has closed its standard error. A request to stop is passed on to it. */
static void attend(struct progress *progress, pid_t process, int errors, struct text *complaint)
{
    struct text pending = {0};
    bool is_told = false;
    ssize_t size = 1;
    while (size > 0) {
        if (stop_signal() != 0 && !is_told) {
            kill(process, SIGTERM);
            is_told = true;
        }
        char bytes[4096];
        if (poll(&(struct pollfd){.fd = errors, .events = POLLIN}, 1, SIGNAL_CHECK_MS) > 0) {
            size = read(errors, bytes, sizeof bytes);
            text_append_bytes(&pending, bytes, size > 0 ? (size_t)size : 0);
            relay_lines(progress, &pending, complaint);
        }
    }
    text_destroy(&pending);
}

static enum status execute(const struct step *step, const struct steps *steps, struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        return FAIL_ERRNO(error, STATUS_SYSTEM, "cannot make a pipe");
    }
    char **words = memory_allocate(step->words.count + 1, sizeof *words);
    memcpy(words, step->words.items, step->words.count * sizeof *words);
    struct child_settings settings = {words, steps->agenda->home.text, -1, -1, ends[1], false};
    pid_t process = 0;
    enum status status = child_start(&settings, &process, error);
    free(words);
    close(ends[1]);
    if (status == STATUS_OK) {
        struct text complaint = {0};
        int wait_status = 0;
        attend(steps->progress, process, ends[0], &complaint);
        waitpid(process, &wait_status, 0);
        int exit_status = child_exit_status(wait_status);
        if (complaint.length > 0) {
            status =
                FAIL(error, exit_status == EXIT_OF_BAD_INPUT ? STATUS_BAD_INPUT : STATUS_SYSTEM,
                     "%s", complaint.data);
        }
        text_destroy(&complaint);
    }
    close(ends[0]);
    return status;
}

static enum status run_anew(struct step *step, struct steps *steps, struct digest fingerprint,
                            struct record **result, struct error *error)
{
    struct path folder = steps_path(steps, step->name);
    if (stop_signal() != 0) {
        return FAIL(error, STATUS_SYSTEM, "a signal came");
    }
    if (step->prepare != NULL) {
        TRY(step->prepare(step->context, error));
    }
    progress_say(steps->progress, "%s", step->name.text);
    TRY(set_aside(folder.text, error));

    /* Noted before the step, so that any whole result in its folder is of this fingerprint. The
     * first is noted after it, so that a campaign whose trace is refused leaves nothing. */
    struct path notes = path_join(steps->folder.text, STEPS_FILE);
    bool is_first = !file_exists(notes.text);
    json_set_string(steps->fingerprints, step->name.text, fingerprint.hex);
    TRY(is_first ? STATUS_OK : json_write_file(notes.text, steps->fingerprints, error));
    step_add_incidental(step, "out", folder.text);
    TRY(execute(step, steps, error));
    TRY(is_first ? json_write_file(notes.text, steps->fingerprints, error) : STATUS_OK);
    *result = read_result(folder.text);
    return *result != NULL ? STATUS_OK : FAIL(error, STATUS_SYSTEM, "it did not reach a verdict");
}

enum status step_run(struct step *step, struct steps *steps, struct record **result,
                     struct error *error)
{
    struct digest fingerprint = digester_finish(step->digester);
    *result = NULL;
    draft_sweep(steps_path(steps, step->name).text);
    if (string_equal(json_get_string(steps->fingerprints, step->name.text), fingerprint.hex)) {
        *result = read_result(steps_path(steps, step->name).text);
    }
    if (*result != NULL && step->must_pass && (*result)->verdict != VERDICT_PASS) {
        record_destroy(*result);
        *result = NULL;
    }
    enum status status =
        *result != NULL ? STATUS_OK : run_anew(step, steps, fingerprint, result, error);
    if (status != STATUS_OK) {
        error_prefix(error, "%s", step->name.text);
        record_destroy(*result);
        *result = NULL;
    }
    strings_destroy(&step->words);
    return status;
}
