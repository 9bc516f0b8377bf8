/* A hideout holds a lock file, and a folder that is FILLING until the commit renames it WHOLE. The
 * lock is on a plain file, since NFS locks those across machines, and folders on one only. It is
 * made first and removed last, so a hideout without it is empty. */
#include "base/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/durable.h"
#include "base/progress.h"

#define HIDEOUT_PREFIX ".assay-draft-"
#define LOCK_FILE "lock"
#define FILLING "files"
#define WHOLE "whole"

bool draft_is_hideout(const char *name)
{
    return string_starts_with(name, HIDEOUT_PREFIX);
}

struct path draft_destination_of(const char *folder)
{
    struct path hideout = path_parent(folder);
    return draft_is_hideout(path_name(hideout.text)) ? path_parent(hideout.text)
                                                     : path_format("%s", folder);
}

enum status draft_check_name(const struct draft *draft, const char *name, struct error *error)
{
    struct path path = path_join(draft->destination.text, name);
    if (file_exists(path.text)) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s exists, and is never overwritten; remove it, or write somewhere else",
                    path.text);
    }
    return STATUS_OK;
}

static bool are_equal(const char *one, const char *other)
{
    struct digest digests[2];
    struct error ignored;
    return digest_file(one, &digests[0], &ignored) == STATUS_OK &&
           digest_file(other, &digests[1], &ignored) == STATUS_OK &&
           string_equal(digests[0].hex, digests[1].hex);
}

/* Network file systems lack RENAME_NOREPLACE, and have only the check before it. */
static enum status move_in(const struct draft *draft, const char *name, struct strings *moved,
                           struct error *error)
{
    struct path from = path_join(draft->files.text, name);
    struct path to = path_join(draft->destination.text, name);
    if (are_equal(to.text, from.text)) {
        return STATUS_OK;
    }
    TRY(draft_check_name(draft, name, error));
    if (renameat2(AT_FDCWD, from.text, AT_FDCWD, to.text, RENAME_NOREPLACE) != 0 &&
        (errno == EEXIST || rename(from.text, to.text) != 0)) {
        return FAIL_ERRNO(error, STATUS_SYSTEM, "cannot write %s", to.text);
    }
    strings_add(moved, to.text);
    return STATUS_OK;
}

/* `moved` gets the new path of each file that has left the draft, whatever the outcome. */
static enum status move_all_in(const struct draft *draft, const char *last, struct strings *moved,
                               struct error *error)
{
    struct strings names = {0};
    enum status status = folder_list(draft->files.text, &names, error);
    for (size_t index = 0; status == STATUS_OK && index < names.count; index++) {
        if (!string_equal(names.items[index], last)) {
            status = move_in(draft, names.items[index], moved, error);
        }
    }
    if (status == STATUS_OK && last != NULL && strings_contain(&names, last)) {
        status = move_in(draft, last, moved, error);
    }
    strings_destroy(&names);
    return status;
}

static enum status move_all_or_none(const struct draft *draft, const char *last,
                                    struct error *error)
{
    struct strings moved = {0};
    enum status status = move_all_in(draft, last, &moved, error);
    for (size_t index = 0; status != STATUS_OK && index < moved.count; index++) {
        folder_remove(moved.items[index]);
    }
    strings_destroy(&moved);
    return status == STATUS_OK ? durable_flush(draft->destination.text, error) : status;
}

enum status draft_commit(const struct draft *draft, const char *last, struct error *error)
{
    const char *destination = draft->destination.text;
    struct path home = path_parent(draft->hideout.text);
    if (!string_equal(home.text, destination)) {
        /* This takes the place of nothing but an empty folder. */
        TRY(durable_flush(draft->files.text, error));
        return rename(draft->files.text, destination) == 0 ? durable_flush(home.text, error)
                                                           : move_all_or_none(draft, last, error);
    }
    struct draft whole = *draft;
    whole.files = path_join(draft->hideout.text, WHOLE);
    if (rename(draft->files.text, whole.files.text) != 0) {
        return FAIL_ERRNO(error, STATUS_SYSTEM, "cannot write in %s", destination);
    }
    return move_all_or_none(&whole, last, error);
}

void draft_close(struct draft *draft)
{
    const char *hideout = draft->hideout.text;
    if (*hideout == '\0') {
        return;
    }
    /* Half of it must not be taken for whole. */
    rename(path_join(hideout, WHOLE).text, path_join(hideout, FILLING).text);
    struct strings names = {0};
    struct error ignored;
    folder_list(hideout, &names, &ignored);
    for (size_t index = 0; index < names.count; index++) {
        if (!string_equal(names.items[index], LOCK_FILE)) {
            folder_remove(path_join(hideout, names.items[index]).text);
        }
    }
    strings_destroy(&names);
    unlink(path_join(hideout, LOCK_FILE).text);
    close(draft->lock);
    rmdir(hideout);
    draft->hideout.text[0] = '\0';
}

/* What cannot be moved in stays in the draft, since nobody else has a copy. */
static bool finish_for_killed(const struct draft *draft)
{
    if (!file_exists(draft->files.text)) {
        return true;
    }
    struct strings moved = {0};
    struct error error;
    bool is_finished = move_all_in(draft, NULL, &moved, &error) == STATUS_OK &&
                       durable_flush(draft->destination.text, &error) == STATUS_OK;
    strings_destroy(&moved);
    if (!is_finished) {
        struct progress progress = progress_start();
        progress_say(&progress, "warning: a killed run's finished files stay in %s: %s",
                     draft->files.text, error.message);
    }
    return is_finished;
}

static void sweep_one(const char *folder, const char *name)
{
    struct draft draft = {.destination = path_format("%s", folder),
                          .hideout = path_join(folder, name)};
    struct stat information;
    if (lstat(draft.hideout.text, &information) != 0 || !S_ISDIR(information.st_mode) ||
        information.st_uid != geteuid()) {
        return;
    }
    draft.files = path_join(draft.hideout.text, WHOLE);
    draft.lock = open(path_join(draft.hideout.text, LOCK_FILE).text, O_RDWR | O_CLOEXEC);
    if (draft.lock < 0) {
        rmdir(draft.hideout.text);
    } else if (flock(draft.lock, LOCK_EX | LOCK_NB) == 0 && finish_for_killed(&draft)) {
        draft_close(&draft);
    } else {
        close(draft.lock);
    }
}

void draft_sweep(const char *folder)
{
    struct strings names = {0};
    struct error absent;
    folder_list(folder, &names, &absent);
    for (size_t index = 0; index < names.count; index++) {
        if (draft_is_hideout(names.items[index])) {
            sweep_one(folder, names.items[index]);
        }
    }
    strings_destroy(&names);
}

/* Until it is locked, another process may sweep it away. `draft` then stays without a hideout. */
static enum status try_to_hide(struct draft *draft, const char *home, struct error *error)
{
    struct path hideout = path_join(home, HIDEOUT_PREFIX "XXXXXX");
    if (mkdtemp(hideout.text) == NULL) {
        return FAIL_ERRNO(error, STATUS_SYSTEM, "cannot write in %s", home);
    }
    struct path lock = path_join(hideout.text, LOCK_FILE);
    draft->lock = open(lock.text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (draft->lock < 0) {
        int cause = errno;
        rmdir(hideout.text);
        errno = cause;
        return cause == ENOENT ? STATUS_OK
                               : FAIL_ERRNO(error, STATUS_SYSTEM, "cannot write in %s", home);
    }
    flock(draft->lock, LOCK_EX); /* where there are no locks, nothing is swept either */
    if (file_exists(lock.text)) {
        draft->hideout = hideout;
    } else {
        close(draft->lock);
    }
    return STATUS_OK;
}

enum status draft_open(const char *destination, struct draft *draft, struct error *error)
{
    size_t length = strlen(destination);
    while (length > 1 && destination[length - 1] == '/') {
        length--;
    }
    *draft = (struct draft){.destination = path_format("%.*s", (int)length, destination)};
    struct path home = draft->destination;
    if (!file_exists(home.text)) {
        home = path_parent(draft->destination.text);
        TRY(folder_create(home.text, error));
    } else if (!file_is_folder(home.text)) {
        return FAIL(error, STATUS_BAD_INPUT, "%s is a file; give a folder", home.text);
    }
    draft_sweep(draft->destination.text);
    draft_sweep(path_parent(draft->destination.text).text);
    while (draft->hideout.text[0] == '\0') {
        TRY(try_to_hide(draft, home.text, error));
    }
    draft->files = path_join(draft->hideout.text, FILLING); /* mkdtemp's own folder is private */
    return folder_create(draft->files.text, error);
}
