#include "base/coprocess.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"

#define GRACE_S 2.0
#define LONGEST_LINE_BYTES (64 * MIB)

enum {
    LOOK_INTERVAL_MS = 100, /* a signal may go to another thread, and leave this one waiting */
    SHELL_CANNOT_EXECUTE = 126,
    SHELL_CANNOT_FIND = 127,
};

struct coprocess {
    int (*stop_signal)(void);
    pid_t process;
    int input; /* our ends of its pipes */
    int output;
    struct text unfinished; /* what it has written since its last whole line */
};

/* Returns an errno. */
static int spawn(const char *command, int input, int output, pid_t *process)
{
    char *const words[] = {"sh", "-c", (char *)command, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t signals;
    sigfillset(&signals);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);
    int outcome = posix_spawn(process, "/bin/sh", &actions, &attributes, words, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return outcome;
}

enum status coprocess_create(const char *command, int (*stop_signal)(void),
                             struct coprocess **coprocess, struct error *error)
{
    int input[2] = {-1, -1};
    int output[2] = {-1, -1};
    pid_t process = 0;
    bool has_pipes = pipe2(input, O_CLOEXEC) == 0 && pipe2(output, O_CLOEXEC) == 0 &&
                     fcntl(input[1], F_SETFL, O_NONBLOCK) == 0;
    int outcome = has_pipes ? spawn(command, input[0], output[1], &process) : errno;
    close(input[0]);
    close(output[1]);
    if (outcome != 0) {
        close(input[1]);
        close(output[0]);
        return FAIL(error, STATUS_SYSTEM, "cannot start a shell: %s", strerror(outcome));
    }
    *coprocess = memory_allocate(1, sizeof **coprocess);
    **coprocess = (struct coprocess){
        .stop_signal = stop_signal, .process = process, .input = input[1], .output = output[0]};
    return STATUS_OK;
}

/* It is not reaped, so its number stays its own. `si_pid` is 0 if it is still running. */
static siginfo_t await_exit(const struct coprocess *coprocess)
{
    siginfo_t ending = {0};
    double deadline_s = clock_now_s() + GRACE_S;
    while (waitid(P_PID, (id_t)coprocess->process, &ending, WEXITED | WNOHANG | WNOWAIT) == 0 &&
           ending.si_pid == 0 && clock_now_s() < deadline_s) {
        clock_sleep_s(0.01);
    }
    return ending;
}

void coprocess_destroy(struct coprocess *coprocess)
{
    close(coprocess->input);
    close(coprocess->output);
    await_exit(coprocess);
    kill(-coprocess->process, SIGKILL);
    waitpid(coprocess->process, NULL, 0);
    text_destroy(&coprocess->unfinished);
    free(coprocess);
}

static const char *remedy_for(int exit_status)
{
    switch (exit_status) {
    case SHELL_CANNOT_EXECUTE:
        return "; make it executable with chmod +x, or put its interpreter before it";
    case SHELL_CANNOT_FIND:
        return "; give its path from the working folder, as in ./task.py, and check that its #! "
               "line names a program and does not end in CRLF";
    default:
        return "";
    }
}

static enum status explain_exit(const struct coprocess *coprocess, struct error *error)
{
    siginfo_t ending = await_exit(coprocess);
    if (ending.si_pid == 0) {
        return FAIL(error, STATUS_BAD_INPUT, "it closed its input or output before it answered");
    }
    if (ending.si_code != CLD_EXITED) {
        return FAIL(error, STATUS_BAD_INPUT, "it was killed by signal %d before it answered",
                    ending.si_status);
    }
    return FAIL(error, STATUS_BAD_INPUT, "it exited with status %d before it answered%s",
                ending.si_status, remedy_for(ending.si_status));
}

static enum status read_lines(struct coprocess *coprocess, struct strings *lines,
                              struct error *error)
{
    char bytes[64 * KIB];
    ssize_t size = read(coprocess->output, bytes, sizeof bytes);
    if (size <= 0) {
        return size < 0 && errno == EINTR ? STATUS_OK : explain_exit(coprocess, error);
    }
    struct text *line = &coprocess->unfinished;
    for (const char *rest = bytes; rest < bytes + size;) {
        const char *end = memchr(rest, '\n', (size_t)(bytes + size - rest));
        text_append_bytes(line, rest, (size_t)((end != NULL ? end : bytes + size) - rest));
        if (end == NULL) {
            break;
        }
        strings_add(lines, text_string(line));
        text_remove_start(line, line->length);
        rest = end + 1;
    }
    if (line->length > LONGEST_LINE_BYTES) {
        return FAIL(error, STATUS_BAD_INPUT, "it wrote a line of more than 64 MiB");
    }
    return STATUS_OK;
}

static enum status await_either(const struct coprocess *coprocess, struct pollfd ends[2],
                                double timeout_s, struct error *error)
{
    double deadline_s = clock_now_s() + timeout_s;
    while (coprocess->stop_signal() == 0) {
        if (poll(ends, 2, LOOK_INTERVAL_MS) > 0) {
            return STATUS_OK;
        }
        if (clock_now_s() > deadline_s) {
            return FAIL(error, STATUS_BAD_INPUT,
                        "it has not answered for %g s; it must flush its output after each line",
                        timeout_s);
        }
    }
    return FAIL(error, STATUS_SYSTEM, "interrupted");
}

enum status coprocess_exchange(struct coprocess *coprocess, const struct text *requests,
                               size_t count, double timeout_s, struct strings *answers,
                               struct error *error)
{
    size_t written = 0;
    while (answers->count < count) {
        struct pollfd ends[] = {{coprocess->output, POLLIN, 0},
                                {written < requests->length ? coprocess->input : -1, POLLOUT, 0}};
        TRY(await_either(coprocess, ends, timeout_s, error));
        if (ends[0].revents != 0) {
            TRY(read_lines(coprocess, answers, error));
        } else if (ends[1].revents != 0) {
            ssize_t size =
                write(coprocess->input, requests->data + written, requests->length - written);
            if (size < 0 && errno == EPIPE) {
                return explain_exit(coprocess, error);
            }
            written += size > 0 ? (size_t)size : 0;
        }
    }
    if (answers->count > count || written < requests->length) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "it wrote more lines than it read; anything else belongs on standard error");
    }
    return STATUS_OK;
}
