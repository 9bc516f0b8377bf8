#include "trace/campaign/child.h"

#include "base/file.h"
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    EXIT_NOT_STARTED = 127,
};

/* Between fork and exec, so with system calls alone. posix_spawn cannot tie a child's life to
 * ours. */
static void become(const struct child_settings *settings, pid_t parent)
{
    int nothing = open("/dev/null", O_RDWR);
    dup2(settings->output >= 0 ? settings->output : nothing, STDOUT_FILENO);
    dup2(settings->errors >= 0 ? settings->errors : nothing, STDERR_FILENO);
    dup2(settings->input >= 0 ? settings->input : nothing, STDIN_FILENO);
    closefrom(STDERR_FILENO + 1);
    signal(SIGPIPE, SIG_DFL);
    signal(SIGXFSZ, SIG_DFL);
    if (settings->leads_group) {
        setpgid(0, 0);
    } else {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    }
    if (getppid() == parent && chdir(settings->folder) == 0) {
        execv(settings->words[0], settings->words);
    }
    _exit(EXIT_NOT_STARTED);
}

enum status child_start(const struct child_settings *settings, pid_t *process, struct error *error)
{
    const char *program = settings->words[0];
    pid_t parent = getpid();
    *process = access(program, X_OK) == 0 ? fork() : -1;
    if (*process < 0) {
        return FAIL_ERRNO(error, STATUS_SYSTEM, "cannot start %s", program);
    }
    if (*process == 0) {
        become(settings, parent);
    }
    if (settings->leads_group) {
        setpgid(*process, *process); /* whichever of the two comes first */
    }
    return STATUS_OK;
}

enum status sentry_post(pid_t group, const char *stop, const char *folder, struct sentry *sentry,
                        struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        return FAIL_ERRNO(error, STATUS_SYSTEM, "cannot make a pipe");
    }
    struct path script = path_format("read -r _; /bin/sh -c \"$0\"; kill -s TERM -- -%d", group);
    char *const words[] = {"/bin/sh", "-c", script.text, (char *)(stop != NULL ? stop : ""), NULL};
    pid_t process = 0;
    enum status status = child_start(&(struct child_settings){words, folder, ends[0], -1, -1, true},
                                     &process, error);
    close(ends[0]);
    if (status == STATUS_OK) {
        *sentry = (struct sentry){process, ends[1]};
    } else {
        close(ends[1]);
    }
    return status;
}

void sentry_dismiss(struct sentry *sentry)
{
    if (sentry->process > 0) {
        kill(sentry->process, SIGKILL);
        waitpid(sentry->process, NULL, 0);
        close(sentry->lifeline);
        *sentry = (struct sentry){0};
    }
}

int child_exit_status(int wait_status)
{
    return WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 128 + WTERMSIG(wait_status);
}
