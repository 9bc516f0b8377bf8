#include "report/manifest.h"

#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"

enum status manifest_examine(const char *name, const char *contents, struct record *record,
                             struct error *error)
{
    json_object *manifest = NULL;
    struct error ignored;
    if (json_parse(name, contents, &manifest, &ignored) != STATUS_OK) {
        return STATUS_OK;
    }
    double schema = json_get_number(manifest, "schema");
    if (record != NULL && json_get(manifest, "redacted") != NULL) {
        record_add_note(record, "This bundle is redacted: aliases stand for host names, addresses "
                                "and serial numbers.");
    }
    json_object_put(manifest);
    if (schema > BUNDLE_SCHEMA) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s is a bundle of schema %g, and this assay reads up to %d; use a newer assay",
                    name, schema, BUNDLE_SCHEMA);
    }
    return STATUS_OK;
}

enum status manifest_examine_folder(const char *folder, struct record *record, struct error *error)
{
    struct path path = path_join(folder, MANIFEST_FILE);
    struct stat information;
    if (lstat(path.text, &information) != 0 || !S_ISREG(information.st_mode)) {
        return STATUS_OK;
    }
    struct text contents = {0};
    enum status status = file_read(path.text, GIB, &contents, error);
    if (status == STATUS_OK) {
        status = manifest_examine(folder, text_string(&contents), record, error);
    }
    text_destroy(&contents);
    return status;
}
