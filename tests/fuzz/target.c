#include "fuzz/target.h"

#include <endian.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FILE_MARK "--- "
#define LENGTH_MARK "########"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-+/"

enum {
    LONGEST_NAME = 96,
};

void target_abort(const char *file, int line, const char *cause)
{
    fprintf(stderr, "%s:%d: %s\n", file, line, cause);
    abort();
}

/* The lowest few free descriptors, as a sum. */
static int probe_descriptors(void)
{
    int descriptors[4];
    int sum = 0;
    for (size_t index = 0; index < COUNT_OF(descriptors); index++) {
        descriptors[index] = dup(STDERR_FILENO);
        sum += descriptors[index];
    }
    for (size_t index = 0; index < COUNT_OF(descriptors); index++) {
        close(descriptors[index]);
    }
    return sum;
}

enum status target_try(fuzz_target *target, const char *folder, const void *bytes, size_t size,
                       struct error *error)
{
    /* With no room to spare, so that the sanitizer sees any read past the NUL. */
    struct text input = {memory_allocate(size + 1, 1), size, size + 1};
    memcpy(input.data, bytes, size);
    int descriptors = probe_descriptors();
    REQUIRE_OK(folder_create(folder, error));
    error->message[0] = '\0';

    enum status status = target((struct trial){&input, folder}, error);

    folder_remove(folder);
    REQUIRE(status == STATUS_OK || error->message[0] != '\0');
    REQUIRE(probe_descriptors() == descriptors);
    text_destroy(&input);
    return status;
}

/* A name that another file's makes impossible is passed over. */
static void write_file(const char *path, const char *bytes, const char *end)
{
    struct error *error = &(struct error){0};
    (void)folder_create(path_parent(path).text, error);
    int descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (descriptor < 0) {
        return;
    }
    const char *line_end = memchr(bytes, '\n', (size_t)(end - bytes));
    if (line_end != NULL && string_starts_with(bytes, LENGTH_MARK)) {
        bytes += strlen(LENGTH_MARK);
        uint64_t length = htole64((uint64_t)(line_end + 1 - bytes));
        REQUIRE_OK(file_write_all(descriptor, path, &length, sizeof length, error));
    }
    REQUIRE_OK(file_write_all(descriptor, path, bytes, (size_t)(end - bytes), error));
    close(descriptor);
}

/* Takes a line that starts a file, if one is there and names a place inside the folder. */
static bool take_name(const char **at, const char *folder, struct path *path)
{
    if (!string_starts_with(*at, FILE_MARK)) {
        return false;
    }
    const char *start = *at + strlen(FILE_MARK);
    size_t length = strspn(start, NAME_CHARACTERS);
    struct path name = path_format("%.*s", (int)length, start);
    if (length > LONGEST_NAME || start[length] != '\n' || !path_is_inside(name.text)) {
        return false;
    }
    *path = path_join(folder, name.text);
    *at = start + length + 1;
    return true;
}

struct path trial_write_files(struct trial trial)
{
    const char *at = trial.input->data;
    const char *end = at + trial.input->length;
    struct path first = path_join(trial.folder, "input");
    if (!take_name(&at, trial.folder, &first)) {
        write_file(first.text, at, end);
        return first;
    }
    struct path path = first;
    do {
        const char *next = memmem(at, (size_t)(end - at), "\n" FILE_MARK, strlen("\n" FILE_MARK));
        write_file(path.text, at, next != NULL ? next : end);
        at = next != NULL ? next + 1 : end;
    } while (take_name(&at, trial.folder, &path));
    return first;
}

bool texts_equal(const struct text *left, const struct text *right)
{
    return left->length == right->length &&
           memcmp(text_string(left), text_string(right), left->length) == 0;
}
