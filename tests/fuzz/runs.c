#include "fuzz/runs.h"

#include <string.h>

#include "fuzz/target.h"
#include "report/publish.h"
#include "report/terminal.h"
#include "result/run_folder.h"

const struct spec *built_in_spec(void)
{
    static struct spec *spec;
    struct error *error = &(struct error){0};
    if (spec == NULL) {
        REQUIRE_OK(spec_load(NULL, &spec, error));
    }
    return spec;
}

void check_publishing(const struct record *record, const char *folder)
{
    struct error *error = &(struct error){0};
    struct text screen = {0};
    terminal_render(record, folder, false, &screen);
    REQUIRE(strchr(text_string(&screen), '\x1b') == NULL);
    text_destroy(&screen);

    struct stored_run run;
    REQUIRE_OK(folder_create(folder, error));
    REQUIRE_OK(publish(record, folder, error));
    REQUIRE_OK(stored_run_open(folder, &run, error));
    REQUIRE(!run.is_altered && run.record->verdict == record->verdict);
    REQUIRE(run.record->measurement_count == record->measurement_count);
    record_destroy(run.record);
}
