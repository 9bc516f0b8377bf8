/* Prints what a back end's module says of the libraries that it runs on, which needs no device:
 *   list_libraries MODULE */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "device/backend.h"

int main(int count, char **words)
{
    void *module = count == 2 ? dlopen(words[1], RTLD_NOW) : NULL;
    void *address = module != NULL ? dlsym(module, BACKEND_ENTRY_SYMBOL) : NULL;
    if (address == NULL) {
        fprintf(stderr, "no module was loaded: %s\n", count == 2 ? dlerror() : "name one");
        return 2;
    }
    backend_entry *entry = NULL;
    memcpy((void *)&entry, (void *)&address, sizeof entry);
    struct backend_library libraries[BACKEND_MOST_LIBRARIES];
    size_t library_count = entry()->libraries(libraries);
    for (size_t index = 0; index < library_count; index++) {
        printf("%s=%s\n", libraries[index].name, libraries[index].version);
    }
    return 0;
}
