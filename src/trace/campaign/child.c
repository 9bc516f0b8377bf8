#include "trace/campaign/child.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum status child_start(const struct child_settings *settings, pid_t *process, struct error *error)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDWR, 0);
    posix_spawn_file_actions_adddup2(
        &actions, settings->output >= 0 ? settings->output : STDIN_FILENO, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, settings->errors, STDERR_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    posix_spawn_file_actions_addchdir_np(&actions, settings->folder);

    posix_spawnattr_t attributes;
    sigset_t ignored_here;
    sigemptyset(&ignored_here);
    sigaddset(&ignored_here, SIGPIPE);
    sigaddset(&ignored_here, SIGXFSZ);
    int grouping = settings->leads_group ? POSIX_SPAWN_SETPGROUP : 0;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &ignored_here);
    posix_spawnattr_setflags(&attributes, (short)(POSIX_SPAWN_SETSIGDEF | grouping));

    const char *program = settings->words[0];
    int outcome = posix_spawn(process, program, &actions, &attributes, settings->words, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return outcome == 0
               ? STATUS_OK
               : FAIL(error, STATUS_SYSTEM, "cannot start %s: %s", program, strerror(outcome));
}

int child_exit_status(int wait_status)
{
    return WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 128 + WTERMSIG(wait_status);
}
