#include "report/rerun.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "result/environment_census.h"
#include "result/merge.h"

static const struct strings *measuring_command(const struct record *run)
{
    return run->measured_by.count > 0 ? &run->measured_by : &run->command;
}

static void add_formatted(struct strings *words, const char *format, ...) PRINTF_LIKE(2);

static void add_formatted(struct strings *words, const char *format, ...)
{
    struct text word = {0};
    va_list arguments;
    va_start(arguments, format);
    text_format_list(&word, format, arguments);
    va_end(arguments);
    strings_add(words, text_string(&word));
    text_destroy(&word);
}

static void add_launcher(json_object *launcher, struct strings *words)
{
    bool is_slurm = string_equal(json_get_string(launcher, "name"), "srun");
    json_object *host_list = json_get(launcher, "hosts");
    double ranks = json_get_number(launcher, "ranks");
    double ranks_per_node = fmax(json_get_number(launcher, "ranks_per_node"), 1);
    struct text hosts = {0};
    for (size_t index = 0; index < json_length(host_list); index++) {
        const char *host = json_object_get_string(json_at(host_list, index));
        text_separate(&hosts, ",");
        text_append(&hosts, host != NULL ? host : "");
        if (!is_slurm) {
            text_format(&hosts, ":%.0f", ranks_per_node);
        }
    }
    if (is_slurm) {
        strings_add(words, "srun");
        add_formatted(words, "--nodes=%zu", json_length(host_list));
        add_formatted(words, "--ntasks=%.0f", ranks);
        add_formatted(words, "--ntasks-per-node=%.0f", ranks_per_node);
        add_formatted(words, "--nodelist=%s", text_string(&hosts));
    } else {
        strings_split(words, "mpirun -np", " ");
        add_formatted(words, "%.0f", ranks);
        strings_add(words, "--host");
        strings_add(words, text_string(&hosts));
    }
    text_destroy(&hosts);
}

/* Those that every host had. `env` sets them in each rank, under any launcher. */
static void add_variables(const struct record *run, struct strings *words)
{
    struct census census = census_of_record(run);
    struct strings items = {0};
    census_list_items(&census, &items);
    size_t earlier_count = words->count;
    for (size_t index = 0; index < items.count; index++) {
        const char *item = items.items[index];
        json_object *values = census_values(&census, item);
        if (string_starts_with(item, VARIABLES_FAMILY ".NCCL_") &&
            json_object_object_length(values) == 1) {
            if (words->count == earlier_count) {
                strings_add(words, "env");
            }
            add_formatted(words, "%s=%s", strchr(item, '.') + 1,
                          json_member_key(json_first_member(values)));
        }
    }
    strings_destroy(&items);
    census_destroy(&census);
}

/* How many words the flag takes up at `word`: two, one if its value follows an "=", or none. */
static size_t flag_length(const char *word, const char *flag)
{
    if (!string_starts_with(word, flag)) {
        return 0;
    }
    char next = word[strlen(flag)];
    return next == '\0' ? 2 : next == '=';
}

void rerun_append_command(const struct record *run, const char *spec_path, const char *out,
                          struct text *command)
{
    const struct strings *original = measuring_command(run);
    struct strings words = {0};
    json_object *launcher = json_get(run->environment, "launcher");
    if (launcher != NULL) {
        add_launcher(launcher, &words);
    }
    if (original->count > 1 && (string_equal(original->items[1], "accept") || launcher != NULL)) {
        add_variables(run, &words);
    }
    strings_add(&words, "assay"); /* whichever program a stored result names */
    size_t index = 1;
    while (index < original->count && !string_equal(original->items[index], "--")) {
        const char *word = original->items[index];
        size_t dropped = flag_length(word, "--out") + flag_length(word, "--inject") +
                         (spec_path != NULL ? flag_length(word, "--spec") : 0);
        if (dropped == 0) {
            strings_add(&words, word);
        }
        index += dropped > 0 ? dropped : 1;
    }
    if (spec_path != NULL) {
        strings_add(&words, "--spec");
        strings_add(&words, spec_path);
    }
    strings_add(&words, "--out");
    strings_add(&words, out);
    for (; index < original->count; index++) {
        strings_add(&words, original->items[index]);
    }
    strings_append_command(&words, command);
    strings_destroy(&words);
}

static bool has_flag(const struct strings *words, const char *flag)
{
    for (size_t index = 0; index < words->count; index++) {
        if (flag_length(words->items[index], flag) > 0) {
            return true;
        }
    }
    return false;
}

void rerun_append_advice(const struct record *run, struct text *advice)
{
    const struct strings *words = measuring_command(run);
    const char *name = words->count > 1 ? words->items[1] : "";
    json_object *hosts = record_list_hosts(run);
    if (string_equal(name, "import")) {
        text_append(advice, "Run the tools again, and put their new logs at these paths.");
    } else if (string_equal(name, "diff")) {
        text_append(advice, "Make the runs again, and name the new ones here.");
    } else if (json_get(run->environment, "launcher") == NULL && json_length(hosts) == 1) {
        text_format(advice, "On %s.", json_object_get_string(json_at(hosts, 0)));
    }
    if (run->injected != NULL && !has_flag(words, "--inject")) {
        text_separate(advice, " ");
        text_append(advice, "Take 'inject' out of the config file first.");
    }
    json_object_put(hosts);
}
