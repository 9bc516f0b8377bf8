/* The part of file.h that works on names. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"

struct path path_format(const char *format, ...)
{
    struct path path;
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path.text, sizeof path.text, format, arguments);
    va_end(arguments);
    if (length < 0 || (size_t)length >= sizeof path.text) {
        path.text[0] = '\0';
    }
    return path;
}

struct path path_join(const char *folder, const char *name)
{
    return path_format("%s%s%s", folder, string_ends_with(folder, "/") ? "" : "/", name);
}

struct path path_parent(const char *path)
{
    const char *slash = strrchr(path, '/');
    if (slash == NULL) {
        return path_format(".");
    }
    return path_format("%.*s", slash == path ? 1 : (int)(slash - path), path);
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash != NULL ? slash + 1 : path;
}

bool path_is_inside(const char *path)
{
    struct strings steps = {0};
    strings_split(&steps, path, "/");
    bool is_inside = path[0] != '/' && steps.count > 0 && !strings_contain(&steps, "..");
    strings_destroy(&steps);
    return is_inside;
}

struct path path_of_executable(void)
{
    struct path path;
    if (realpath("/proc/self/exe", path.text) == NULL) {
        path.text[0] = '\0';
    }
    return path;
}
