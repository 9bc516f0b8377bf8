#include "import/intake.h"

#include <stdlib.h>
#include <string.h>

#include "base/csv.h"
#include "base/secrets.h"
#include "import/formats.h"
#include "import/unpack.h"

#define MOST_WAITING_BYTES (4 * GIB)
#define UNRECOGNISED "unrecognised"

enum {
    MOST_NAMES_SHOWN = 5,
};

struct file {
    const char *name;
    const char *evidence;
    struct digest digest;
    const char *outcome;
    const char *last_words; /* of an unrecognised text, "" if it is empty; else NULL */
    bool looks_failed;      /* such a text is empty, complains, or stops in its first line */
    uint64_t formats;       /* a bit for each that recognises it */
    struct log log;         /* while it waits */
};

struct intake {
    struct harvest *harvest;
    struct file *files;
    size_t file_count;
    const char *evidence;      /* of the file on disk that is being unpacked */
    bool has_found_log;        /* in that file */
    const struct text *source; /* its bytes */
    bool shows_secret;         /* in those bytes as they are */
    bool packs_secret;         /* in a member, in another encoding, or too many */
    struct strings secrets;
    size_t recognised_count;
    size_t waiting_bytes;
    const char *first_loss;
    json_object *digests; /* the set of logs that were read at once */
    json_object *series;  /* the set of the recognised logs' series */
    struct pool pool;
};

struct intake *intake_create(struct harvest *harvest)
{
    struct intake *intake = memory_allocate(1, sizeof *intake);
    intake->harvest = harvest;
    intake->digests = pool_take_json(&intake->pool, json_object_new_object());
    intake->series = pool_take_json(&intake->pool, json_object_new_object());
    return intake;
}

void intake_destroy(struct intake *intake)
{
    for (size_t index = 0; index < intake->file_count; index++) {
        log_destroy(&intake->files[index].log);
    }
    free(intake->files);
    strings_destroy(&intake->secrets);
    pool_destroy(&intake->pool);
    free(intake);
}

static struct file *add_file(struct intake *intake, const char *name, const char *outcome)
{
    struct text printable = {0};
    text_append_printable(&printable, name);
    struct file file = {.name = pool_take_text(&intake->pool, &printable), .outcome = outcome};
    APPEND(intake->files, intake->file_count, file);
    return &intake->files[intake->file_count - 1];
}

void intake_pass_over(struct intake *intake, const char *name, const char *reason)
{
    harvest_remark(intake->harvest, add_file(intake, name, "passed over")->name, reason);
}

void intake_lose(struct intake *intake, const char *name, const char *problem)
{
    struct check check = {
        .name = "input",
        .subject = add_file(intake, name, "unreadable")->name,
        .status = CHECK_INTERRUPTED,
        .reason = problem,
    };
    harvest_ending(intake->harvest, &check);
    if (intake->first_loss == NULL) {
        intake->first_loss = pool_copy(&intake->pool, problem);
    }
}

static void read_log(struct intake *intake, struct file *file, const struct log *log,
                     const struct format *format)
{
    struct reader reader = {
        .harvest = intake->harvest, .log = log, .format = format->name, .evidence = file->evidence};
    hosts_of_log(&intake->harvest->hosts, log, &reader.hosts);
    format->read(&reader);
    file->outcome = reader.has_problem ? "incomplete" : file->outcome;
    strings_destroy(&reader.hosts);
}

static size_t count_recognised(const struct streams *streams, const struct format *format)
{
    size_t count = 0;
    for (size_t index = 0; index < streams->count; index++) {
        count += format->recognises(&streams->items[index]);
    }
    return count;
}

static bool is_recognised(const struct log *log)
{
    size_t index = 0;
    while (formats[index] != NULL && !formats[index]->recognises(log)) {
        index++;
    }
    return formats[index] != NULL;
}

/* Under pdsh, a host that printed only "command not found" must not vanish from the result. */
static void conclude_silent_host(struct intake *intake, struct file *file, const struct log *stream,
                                 const struct format *format)
{
    struct reader reader = {.harvest = intake->harvest,
                            .log = stream,
                            .format = format->name,
                            .evidence = file->evidence,
                            .line = stream->lines[0].number};
    reader_conclude_failed(&reader, reader_node(&reader, stream->tag), stream->lines[0].text);
    file->outcome = "incomplete";
}

/* Where one rank prints for all, the others' lines are part of its log. Where several print the
 * tool's output, each is a log of its own. */
static void read_file(struct intake *intake, struct file *file, const struct format *format)
{
    struct streams streams = log_split(&file->log);
    bool is_apart = count_recognised(&streams, format) > (file->log.tags_are_hosts ? 0 : 1);
    if (!is_apart) {
        read_log(intake, file, &file->log, format);
    }
    for (size_t index = 0; is_apart && index < streams.count; index++) {
        const struct log *stream = &streams.items[index];
        if (format->recognises(stream)) {
            read_log(intake, file, stream, format);
        } else if (!is_recognised(stream)) {
            conclude_silent_host(intake, file, stream, format);
        }
    }
    streams_destroy(&streams);
}

static bool has_format(const struct file *file, size_t index)
{
    return (file->formats >> index & 1) != 0;
}

static void read_at_once(struct intake *intake, struct file *file)
{
    if (json_get(intake->digests, file->digest.hex) != NULL) {
        file->outcome = "duplicate";
        harvest_remark(intake->harvest, file->name, "a copy of another log, so not read again.");
        return;
    }
    json_set_flag(intake->digests, file->digest.hex, true);
    for (size_t index = 0; formats[index] != NULL; index++) {
        if (has_format(file, index)) {
            read_file(intake, file, formats[index]);
        }
    }
}

static const char *last_words_of(struct intake *intake, const struct log *log)
{
    size_t count = log->count;
    while (count > 0 && log->lines[count - 1].text[0] == '\0') {
        count--;
    }
    return pool_format(&intake->pool, "%.200s", count > 0 ? log->lines[count - 1].text : "");
}

static bool complains(const struct log *log)
{
    static const char *const signs[] = {"error",  "fail",      "not found", "no such",  "unable",
                                        "cannot", "could not", "denied",    "refused",  "killed",
                                        "abort",  "timed out", "cancelled", "no route", NULL};
    for (size_t index = 0; index < log->count; index++) {
        struct word line = word_lowered(log->lines[index].text);
        for (const char *const *sign = signs; *sign != NULL; sign++) {
            if (scan_has(line.text, *sign)) {
                return true;
            }
        }
    }
    return false;
}

/* A path with one mark for each number, so that node7/ibstat.txt and node12/ibstat.txt agree. */
static struct path series_of(const char *name)
{
    struct path series = path_format("%s", name);
    char *end = series.text;
    for (const char *rest = series.text; *rest != '\0';) {
        size_t digit_count = strspn(rest, "0123456789");
        *end++ = (char)(digit_count > 0 ? '0' : *rest);
        rest += digit_count > 0 ? digit_count : 1;
    }
    *end = '\0';
    return series;
}

/* Before anything is read from it, since a result quotes a log's lines. */
static void hide_secrets(struct intake *intake, const struct text *bytes, struct text *text)
{
    struct strings *secrets = &intake->secrets;
    secrets_find_in_log(secrets, text_string(text));
    if (secrets_occur(secrets, text_string(text), text->length)) {
        struct text safe = {0};
        secrets_hide_in_bytes(secrets, text_string(text), text->length, &safe);
        text_destroy(text);
        *text = safe;
        intake->shows_secret = bytes == intake->source && secrets->count < MOST_SECRETS &&
                               secrets_occur(secrets, text_string(bytes), bytes->length);
        intake->packs_secret = !intake->shows_secret;
    }
}

static void visit_file(void *context, const char *name, const struct text *bytes, struct text *text)
{
    struct intake *intake = context;
    struct file *file = add_file(intake, name, UNRECOGNISED);
    file->digest = digest_bytes(text_string(bytes), bytes->length);
    if (text == NULL) {
        return;
    }
    hide_secrets(intake, bytes, text);
    size_t size = text->length;
    bool must_wait = false;
    file->log = log_create(file->name, text);
    for (size_t index = 0; formats[index] != NULL; index++) {
        const struct format *format = formats[index];
        if (format->recognises(&file->log)) {
            file->formats |= (uint64_t)1 << index;
            must_wait |= format->names_its_hosts == NULL || !format->names_its_hosts(&file->log);
        }
    }
    if (file->formats == 0) {
        file->last_words = last_words_of(intake, &file->log);
        file->looks_failed = *file->last_words == '\0' || complains(&file->log) ||
                             log_may_cut(&file->log, file->log.lines);
        log_destroy(&file->log);
        return;
    }
    json_set_flag(intake->series, series_of(file->name).text, true);
    file->outcome = "read";
    file->evidence = intake->evidence;
    intake->has_found_log = true;
    intake->recognised_count++;
    if (!must_wait) {
        read_at_once(intake, file);
        log_destroy(&file->log);
    } else if ((intake->waiting_bytes += size + file->log.count * sizeof(struct line)) >
               MOST_WAITING_BYTES) {
        log_destroy(&file->log);
        intake->file_count--;
        intake_lose(intake, name,
                    pool_format(&intake->pool,
                                "%s passes the limit of %zu GiB of logs that name no host; import "
                                "them in parts",
                                name, MOST_WAITING_BYTES / GIB));
    }
}

static void visit_damage(void *context, const char *name, const char *problem)
{
    intake_lose(context, name, problem);
}

bool intake_add(struct intake *intake, const char *name, const struct text *bytes,
                const char *evidence)
{
    intake->evidence = pool_copy(&intake->pool, evidence);
    intake->has_found_log = false;
    strings_destroy(&intake->secrets);
    secrets_find_in_environment(&intake->secrets);
    intake->source = bytes;
    intake->shows_secret = false;
    intake->packs_secret = false;
    unpack(name, bytes, &(struct unpack_visitor){visit_file, visit_damage, intake});
    return intake->has_found_log;
}

void intake_censor(struct intake *intake, const char *name, struct text *bytes)
{
    if (!intake->shows_secret && !intake->packs_secret) {
        return;
    }
    struct text safe = {0};
    if (intake->shows_secret) {
        secrets_hide_in_bytes(&intake->secrets, text_string(bytes), bytes->length, &safe);
        harvest_remark(intake->harvest, name,
                       "it shows a key or a password, which its copy has as " SECRET_MARK ".");
    } else {
        text_append(&safe, "This file was not copied, as it holds a key or a password.\n");
        harvest_remark(intake->harvest, name,
                       "not copied into the run, as it holds a key or a password; keep the "
                       "original, whose SHA-256 is recorded.");
    }
    text_destroy(bytes);
    *bytes = safe;
}

/* A job that never started leaves an empty file, or a launcher's complaint. */
static void account_for_missing_log(struct intake *intake, struct file *file)
{
    struct harvest *harvest = intake->harvest;
    struct log log = {.name = file->name};
    struct reader reader = {.harvest = harvest, .log = &log, .format = "log"};
    struct path problem = *file->last_words == '\0'
                              ? path_format("it is empty")
                              : path_format("it holds no test, and ends: %s", file->last_words);
    const struct pair_sample *sibling =
        pairs_match_name(&harvest->pairs, harvest->hosts.known, file->name, &reader.hosts);
    if (sibling != NULL) {
        struct pair_sample sample = *sibling;
        sample.first = reader.hosts.items[0];
        sample.second = reader.hosts.items[1];
        reader_add_pair(&reader, sample, problem.text);
        reader_conclude(&reader, reader_group(&reader, &reader.hosts), problem.text);
    } else if (file->looks_failed && json_get(intake->series, series_of(file->name).text) != NULL) {
        hosts_of_log(&harvest->hosts, &log, &reader.hosts);
        reader_conclude(&reader,
                        reader.hosts.count > 0 ? reader_group(&reader, &reader.hosts)
                                               : log_brief_name(file->name),
                        problem.text);
    }
    file->outcome = reader.has_problem ? "incomplete" : file->outcome;
    strings_destroy(&reader.hosts);
}

static size_t name_unrecognised(const struct intake *intake, struct text *names)
{
    size_t count = 0;
    for (size_t index = 0; index < intake->file_count; index++) {
        const struct file *file = &intake->files[index];
        if (string_equal(file->outcome, UNRECOGNISED) && ++count <= MOST_NAMES_SHOWN) {
            text_separate(names, ", ");
            text_format(names, "%s%s", log_brief_name(file->name),
                        string_equal(file->last_words, "") ? " (empty)" : "");
        }
    }
    if (count > MOST_NAMES_SHOWN) {
        text_format(names, " and %zu more", count - MOST_NAMES_SHOWN);
    }
    return count;
}

static void list_files(struct intake *intake)
{
    struct text csv = {0};
    text_append(&csv, "file,format,outcome,sha256\n");
    for (size_t index = 0; index < intake->file_count; index++) {
        const struct file *file = &intake->files[index];
        const char *separator = "";
        csv_append_text(&csv, file->name);
        text_append(&csv, ",");
        for (size_t format = 0; formats[format] != NULL; format++) {
            if (has_format(file, format)) {
                text_format(&csv, "%s%s", separator, formats[format]->name);
                separator = " ";
            }
        }
        text_format(&csv, ",%s,%s\n", file->outcome, file->digest.hex);
    }
    struct table table = {
        .name = "files", .subject = "run", .kind = TABLE_ROWS, .title = "Every file given"};
    harvest_table(intake->harvest, table, &csv);
}

static enum status refuse(const struct intake *intake, struct error *error)
{
    if (intake->first_loss != NULL) {
        return FAIL(error, STATUS_BAD_INPUT, "%s", intake->first_loss);
    }
    struct text names = {0};
    name_unrecognised(intake, &names);
    error_format(error, "no log was recognised%s%.800s; assay import --help lists the formats",
                 names.length > 0 ? " in " : ": there is no file to read", text_string(&names));
    text_destroy(&names);
    return STATUS_BAD_INPUT;
}

enum status intake_finish(struct intake *intake, struct error *error)
{
    if (intake->recognised_count == 0) {
        return refuse(intake, error);
    }
    for (size_t format = 0; formats[format] != NULL; format++) {
        for (size_t index = 0; index < intake->file_count; index++) {
            struct file *file = &intake->files[index];
            if (file->log.storage != NULL && has_format(file, format)) {
                read_file(intake, file, formats[format]);
            }
        }
    }
    for (size_t index = 0; index < intake->file_count; index++) {
        if (intake->files[index].last_words != NULL) {
            account_for_missing_log(intake, &intake->files[index]);
        }
    }
    struct text names = {0};
    size_t count = name_unrecognised(intake, &names);
    if (count > 0) {
        record_add_note(intake->harvest->record, "Not recognised, %zu of %zu files: %s.%s", count,
                        intake->file_count, text_string(&names),
                        count > MOST_NAMES_SHOWN ? " tables/files.csv lists them all." : "");
    }
    text_destroy(&names);
    list_files(intake);
    return STATUS_OK;
}
