#include "probe/nccl_settings.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

static const char *find_value(const struct strings *settings, const char *name, size_t length)
{
    for (size_t index = 0; index < settings->count; index++) {
        const char *setting = settings->items[index];
        if (strncmp(setting, name, length) == 0 && setting[length] == '=') {
            return setting + length + 1;
        }
    }
    return NULL;
}

/* NCCL keeps a name's first value. It trims nothing, so "NAME = 1" and "export NAME=1" set no
 * variable that it reads. */
static void add_file(const char *root, const char *path, struct strings *settings)
{
    struct text contents = {0};
    struct error ignored;
    file_read(path_format("%s%s", root, path).text, MIB, &contents, &ignored);
    for (char *rest = contents.data; rest != NULL;) {
        const char *line = strsep(&rest, "\r\n");
        size_t length = strcspn(line, "=# \t");
        if (line[length] == '=' && find_value(settings, line, length) == NULL) {
            strings_add(settings, line);
        }
    }
    text_destroy(&contents);
}

void nccl_settings_list_files(const char *root, struct strings *settings)
{
    const char *chosen = getenv("NCCL_CONF_FILE");
    const char *home = getenv("HOME");
    if (chosen != NULL && *chosen != '\0') {
        add_file(root, chosen, settings);
    } else if (home != NULL) {
        add_file(root, path_join(home, ".nccl.conf").text, settings);
    }
    add_file(root, "/etc/nccl.conf", settings);
}

struct path nccl_setting(const char *root, const char *name)
{
    struct strings settings = {0};
    const char *value = getenv(name);
    if (value == NULL) {
        nccl_settings_list_files(root, &settings);
        value = find_value(&settings, name, strlen(name));
    }
    struct path setting = path_format("%s", value != NULL ? value : "");
    strings_destroy(&settings);
    return setting;
}
