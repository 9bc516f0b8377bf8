#include "base/home.h"

#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct path home_expand(const char *path)
{
    if (!string_starts_with(path, "~/")) {
        return path_format("%s", path);
    }
    const char *home = getenv("HOME");
    if (home == NULL || *home == '\0') {
        const struct passwd *user = getpwuid(getuid());
        home = user != NULL ? user->pw_dir : ".";
    }
    return path_join(home, path + strlen("~/"));
}
