#include "base/confinement.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "base/file.h"

/* `root` is a real path that ends in a slash. A link that leads nowhere gives nothing to read. */
static bool leads_outside(const char *root, const char *name)
{
    struct path path = path_join(root, name);
    struct path target;
    struct stat information;
    return lstat(path.text, &information) == 0 && S_ISLNK(information.st_mode) &&
           realpath(path.text, target.text) != NULL && !string_starts_with(target.text, root);
}

enum status folder_require_confined(const char *folder, struct error *error)
{
    struct path real;
    if (realpath(folder, real.text) == NULL) {
        return FAIL_ERRNO(error, STATUS_BAD_INPUT, "cannot open %s", folder);
    }
    struct path root = path_join(real.text, "");
    struct strings files = {0};
    enum status status = folder_walk(root.text, &files, error);
    for (size_t index = 0; status == STATUS_OK && index < files.count; index++) {
        if (leads_outside(root.text, files.items[index])) {
            status = FAIL(error, STATUS_BAD_INPUT,
                          "%s is not a plain file but a link that leads outside its folder; put "
                          "the file there, or remove the link",
                          path_join(folder, files.items[index]).text);
        }
    }
    strings_destroy(&files);
    return status;
}
