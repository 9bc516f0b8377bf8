#include "probe/refusals.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "probe/sysfs.h"

static bool may_read(const char *path, struct strings *refused)
{
    if (access(path, R_OK) == 0) {
        return true;
    }
    if (errno == EACCES && !strings_contain(refused, path)) {
        strings_add(refused, path);
    }
    return false;
}

static void visit(const char *base, const char *pattern, struct strings *refused)
{
    const char *star = strchr(pattern, '*');
    struct path head = path_format("%s%.*s", base, (int)strcspn(pattern, "*"), pattern);
    if (star == NULL) {
        may_read(head.text, refused);
        return;
    }
    struct path folder = path_parent(head.text);
    if (!may_read(folder.text, refused)) {
        return;
    }
    struct strings names = sysfs_list(folder.text, path_name(head.text));
    for (size_t index = 0; index < names.count; index++) {
        visit(path_join(folder.text, names.items[index]).text, star + 1, refused);
    }
    strings_destroy(&names);
}

enum status refusals_check(const char *root, const char *const *patterns, struct error *error)
{
    struct strings refused = {0};
    for (; *patterns != NULL; patterns++) {
        visit(root, *patterns, &refused);
    }
    enum status status = STATUS_OK;
    if (refused.count > 0) {
        struct path others = path_format(" and %zu more", refused.count - 1);
        status = FAIL(error, STATUS_SYSTEM, "this user may not read %s%s; run as root",
                      refused.items[0], refused.count > 1 ? others.text : "");
    }
    strings_destroy(&refused);
    return status;
}
