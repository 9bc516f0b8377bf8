#include "base/append.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"

enum status append_whole(int descriptor, const char *name, const void *bytes, size_t size,
                         struct error *error)
{
    off_t length = lseek(descriptor, 0, SEEK_END);
    enum status status = file_write_all(descriptor, name, bytes, size, error);
    if (status != STATUS_OK && length >= 0 && lseek(descriptor, 0, SEEK_CUR) > length &&
        ftruncate(descriptor, length) != 0) {
        error_prefix(error, "%s ends in half a row", name);
    }
    return status;
}

enum status append_to_file(const char *path, const void *bytes, size_t size, struct error *error)
{
    TRY(folder_create(path_parent(path).text, error));
    int descriptor = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (descriptor < 0) {
        return FAIL_ERRNO(error, STATUS_SYSTEM, "cannot open %s", path);
    }
    enum status status = append_whole(descriptor, path, bytes, size, error);
    if (close(descriptor) != 0 && status == STATUS_OK) {
        status = FAIL_ERRNO(error, STATUS_SYSTEM, "cannot write %s", path);
    }
    return status;
}

enum status append_and_destroy(const char *path, struct text *text, struct error *error)
{
    enum status status = append_to_file(path, text_string(text), text->length, error);
    text_destroy(text);
    return status;
}
