#include "report/bundle.h"

#include <stdint.h>

#include "base/clock.h"
#include "cli/command.h"
#include "report/delivery.h"
#include "report/terminal.h"

struct settings {
    bool redacts;
};

static const struct option options[] = {
    {"redact", OPTION_FLAG, offsetof(struct settings, redacts), NULL, NULL, NULL,
     "put aliases for host names, addresses and serial numbers; their key goes beside the bundle"},
    {0},
};

static const struct option bundle_output_options[] = {
    OUT_OPTION("FILE.tar.gz", "the bundle to write (default: one named for the time)"),
    JSON_OPTION,
    {0},
};

static enum status announce(const struct record *record, const char *summary,
                            const struct bundle_request *request, struct error *error)
{
    const char *path = request->path;
    struct digest digest;
    TRY(digest_file(path, &digest, error));
    struct text text = {0};
    terminal_wrap(summary, &text);
    if (request->redacts) {
        text_append(&text, "It is redacted. Keep the key to its aliases to yourself: ");
        text_append_printable(&text, bundle_key_path(path).text);
        text_append(&text, "\n");
    }
    text_format(&text,
                "Packed %zu run%s, with the verdict %s. Inside, start with " HANDOVER_STEM
                ".html.\n"
                "Send this line by another way than the bundle:\n%s  ",
                record->member_count, record->member_count == 1 ? "" : "s",
                verdict_names[record->verdict], digest.hex);
    text_append_printable(&text, path);
    text_append(&text, "\n");
    return print_and_destroy(&text, error);
}

static enum status run(struct invocation *invocation, struct error *error)
{
    struct path path = invocation->output.out != NULL
                           ? path_format("%s", invocation->output.out)
                           : path_format("assay-bundle-%s.tar.gz", clock_timestamp().compact);
    const struct settings *settings = invocation->settings;
    struct bundle_request request = {path.text, settings->redacts};
    struct run_set set = {0};
    struct text summary = {0};
    enum status status = run_set_open(&invocation->parsed.operands, &set, error);
    if (status == STATUS_OK) {
        status = bundle_write(&set, &request, invocation->record, &summary, error);
    }
    run_set_destroy(&set);
    if (status == STATUS_OK) {
        status = invocation->output.json
                     ? invocation_show(invocation, NULL, error)
                     : announce(invocation->record, text_string(&summary), &request, error);
    }
    text_destroy(&summary);
    invocation->exit_status = EXIT_PASS; /* packing the proof of a failure is a job done */
    return status;
}

const struct command bundle_command = {
    .name = "bundle",
    .operands = "RUN...",
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .summary = "pack runs for hand-over, with blockers, requests and checksums",
    .description =
        "Packs the runs unchanged into one file, with a report over all of them and the delivery\n"
        "package: status and blockers, a closure checklist, a request to each of the network,\n"
        "hardware and software owners, the commands to rerun, and checksums. It exits with 0\n"
        "whatever the verdicts are.\n",
    .examples = "assay bundle node17 node18 --out rack3.tar.gz\n"
                "assay bundle rack3 --redact --out for-the-vendor.tar.gz\n",
    .options = options,
    .output_options = bundle_output_options,
    .settings_size = sizeof(struct settings),
    .run = run,
};
