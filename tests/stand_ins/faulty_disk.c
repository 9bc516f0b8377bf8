/* Runs a command on a disk that fails at a chosen moment.
 *
 *   faulty_disk LOG FOLDER FAULT MOMENT COMMAND...
 *
 * A moment is a system call that changes something below FOLDER, made by any thread or child of the
 * command. What is on disk changes at no other time, so these stand for every moment of a run. The
 * kernel holds each such call until this program has answered for it (seccomp_unotify(2)).
 *
 *   kill-writer  SIGKILL for the process that makes the call
 *   kill-first   SIGKILL for the command's own process, and not for its children
 *   full         from then on, whatever needs room fails with ENOSPC
 *
 * Moments count from 1, and 0 never comes. LOG gets "CALL PATH" for each, and "FAULT" before the
 * chosen one. It ends when the last child has, with the command's status as a shell gives it. */
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"

enum {
    EXIT_UNSUPPORTED = 77,
    REAP_INTERVAL_MS = 5,
    BY_DESCRIPTOR = -1,
};

static const struct call {
    int number;
    const char *name;
    int path_argument; /* the one that names what changes */
    bool needs_room;
} calls[] = {
    {SYS_write, "write", BY_DESCRIPTOR, true},
    {SYS_writev, "write", BY_DESCRIPTOR, true},
    {SYS_pwrite64, "write", BY_DESCRIPTOR, true},
    {SYS_openat, "create", 1, true},
    {SYS_mkdirat, "create", 1, true},
    {SYS_linkat, "create", 3, true},
    {SYS_symlinkat, "create", 2, true},
    {SYS_renameat2, "rename", 3, false},
    {SYS_renameat, "rename", 3, false},
    {SYS_unlinkat, "remove", 1, false},
#ifdef SYS_mkdir /* newer architectures have only the calls above */
    {SYS_mkdir, "create", 0, true},
    {SYS_link, "create", 1, true},
    {SYS_symlink, "create", 1, true},
    {SYS_rename, "rename", 1, false},
    {SYS_unlink, "remove", 0, false},
    {SYS_rmdir, "remove", 0, false},
#endif
};

struct disk {
    FILE *log;
    const char *folder;
    const char *fault;
    long chosen_moment;
    char **command;

    int listener;
    pid_t first;
    long moment;
};

/* On a thread of its own, since the filter holds for the thread and for all that it starts. */
static void *start_command(void *context)
{
    struct disk *disk = context;
    struct sock_filter steps[COUNT_OF(calls) + 3] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))};
    size_t count = 1;
    for (size_t index = 0; index < COUNT_OF(calls); index++) {
        steps[count++] =
            (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)calls[index].number,
                                         (uint8_t)(COUNT_OF(calls) - index), 0);
    }
    steps[count++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    steps[count++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    disk->listener =
        (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
                     &(struct sock_fprog){(unsigned short)count, steps});
    disk->first = disk->listener >= 0 ? fork() : -1;
    if (disk->first == 0) {
        execvp(disk->command[0], disk->command);
        _exit(EXIT_FAILURE);
    }
    return NULL;
}

/* Empty if the process has gone. */
static struct path path_of(const struct call *call, const struct seccomp_notif *request)
{
    struct path path = {""};
    const __u64 *arguments = request->data.args;
    ssize_t length = 0;
    if (call->path_argument == BY_DESCRIPTOR) {
        length = readlink(path_format("/proc/%u/fd/%d", request->pid, (int)arguments[0]).text,
                          path.text, sizeof path.text - 1);
    } else {
        int memory = open(path_format("/proc/%u/mem", request->pid).text, O_RDONLY);
        length =
            pread(memory, path.text, sizeof path.text - 1, (off_t)arguments[call->path_argument]);
        close(memory);
    }
    path.text[length > 0 ? length : 0] = '\0';
    return path;
}

static bool changes_anything(const struct call *call, const struct seccomp_notif *request,
                             const char *path)
{
    if (call->number == SYS_openat && (request->data.args[2] & O_CREAT) == 0) {
        return false;
    }
    if (string_equal(call->name, "create")) {
        return !file_exists(path);
    }
    return !string_equal(call->name, "remove") || file_exists(path);
}

/* Returns the errno for the call, or 0 to let it go on. */
static int judge(struct disk *disk, const struct seccomp_notif *request)
{
    const struct call *call = calls;
    while (call->number != request->data.nr) {
        call++;
    }
    struct path path = path_of(call, request);
    if (!string_starts_with(path.text, disk->folder) ||
        !changes_anything(call, request, path.text)) {
        return 0;
    }
    bool is_chosen = ++disk->moment == disk->chosen_moment;
    fprintf(disk->log, "%s%s %s\n", is_chosen ? "FAULT\n" : "", call->name, path.text);
    if (string_equal(disk->fault, "full")) {
        bool is_full = disk->chosen_moment > 0 && disk->moment >= disk->chosen_moment;
        return is_full && call->needs_room ? ENOSPC : 0;
    }
    if (is_chosen && string_equal(disk->fault, "kill-first")) {
        kill(disk->first, SIGKILL);
        waitid(P_PID, (id_t)disk->first, &(siginfo_t){0}, WEXITED | WNOWAIT);
    } else if (is_chosen) {
        kill((pid_t)request->pid, SIGKILL);
    }
    return is_chosen ? EIO : 0;
}

static void answer_call(struct disk *disk)
{
    struct seccomp_notif request = {0};
    struct pollfd waiting = {.fd = disk->listener, .events = POLLIN};
    if (poll(&waiting, 1, REAP_INTERVAL_MS) > 0 && (waiting.revents & POLLIN) != 0 &&
        ioctl(disk->listener, SECCOMP_IOCTL_NOTIF_RECV, &request) == 0) {
        int cause = judge(disk, &request);
        struct seccomp_notif_resp response = {.id = request.id,
                                              .error = -cause,
                                              .flags = cause == 0 ? SECCOMP_USER_NOTIF_FLAG_CONTINUE
                                                                  : 0};
        ioctl(disk->listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
    }
}

static int serve(struct disk *disk)
{
    int exit_status = EXIT_FAILURE;
    for (;;) {
        answer_call(disk);
        int ending = 0;
        pid_t ended = waitpid(-1, &ending, WNOHANG);
        if (ended < 0) {
            return exit_status;
        }
        if (ended == disk->first) {
            exit_status = WIFEXITED(ending) ? WEXITSTATUS(ending) : 128 + WTERMSIG(ending);
        }
    }
}

int main(int argument_count, char **arguments)
{
    FILE *log = argument_count > 5 ? fopen(arguments[1], "we") : NULL;
    if (log == NULL) {
        fputs("usage: faulty_disk LOG FOLDER FAULT MOMENT COMMAND...\n", stderr);
        return EXIT_FAILURE;
    }
    struct disk disk = {.log = log,
                        .folder = arguments[2],
                        .fault = arguments[3],
                        .chosen_moment = strtol(arguments[4], NULL, 10),
                        .command = arguments + 5};
    pthread_t starter;
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    pthread_create(&starter, NULL, start_command, &disk);
    pthread_join(starter, NULL);
    int exit_status = disk.first < 0 ? EXIT_UNSUPPORTED : serve(&disk);
    fclose(log);
    return exit_status;
}
