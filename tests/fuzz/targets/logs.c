/* Other tools' logs, plain, compressed or in archives: what is imported can be judged and stored.
 */
#include "fuzz/runs.h"
#include "fuzz/target.h"
#include "import/import.h"
#include "probe/nccl_log.h"
#include "result/judge.h"

enum {
    PUBLISHED_SHARE = 8, /* one in so many, since that takes longer than all the rest */
};

enum status fuzz_logs(struct trial trial, struct error *error)
{
    struct path logs = path_join(trial.folder, "logs");
    struct path run = path_join(trial.folder, "run");
    struct path first = trial_write_files((struct trial){trial.input, logs.text});
    json_object *used = json_object_new_object();
    nccl_log_read_file(used, first.text);
    json_object_put(used);

    struct import_settings settings = {.collective = -1};
    struct strings paths = {(char *[]){logs.text}, 1};
    struct record *record = record_create();
    REQUIRE_OK(folder_create(run.text, error));
    enum status status = import_paths(&settings, &paths, built_in_spec(), run.text, record, error);
    if (status == STATUS_OK) {
        record_judge(record, built_in_spec(), run.text);
    }
    if (status == STATUS_OK && trial.input->length % PUBLISHED_SHARE == 0) {
        check_publishing(record, run.text);
    }
    record_destroy(record);
    return status;
}
