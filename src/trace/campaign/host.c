#include "trace/campaign/host.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/append.h"
#include "base/clock.h"
#include "base/secrets.h"
#include "train/stop.h"

#define POLL_S 0.05
#define GRACE_S 60.0

static enum status run_shell(const struct host *host, const char *command, pid_t *group,
                             struct error *error)
{
    char *const words[] = {"/bin/sh", "-c", (char *)command, NULL};
    int output = fileno(host->output);
    struct child_settings settings = {words, host->agenda->home.text, -1, output, output, true};
    return child_start(&settings, group, error);
}

/* Reaps those of the group that have ended, and returns whether any is left. While one is, the
 * group's number can be nobody else's. `exit_status` gets the leader's. */
static bool is_alive(pid_t group, int *exit_status)
{
    int wait_status = 0;
    pid_t ended = 0;
    while ((ended = waitpid(-group, &wait_status, WNOHANG)) > 0) {
        *exit_status = ended == group ? child_exit_status(wait_status) : *exit_status;
    }
    return ended == 0;
}

static bool outlasts_grace(pid_t group)
{
    int exit_status = 0;
    double deadline_s = clock_now_s() + GRACE_S;
    while (is_alive(group, &exit_status) && clock_now_s() < deadline_s) {
        clock_sleep_s(POLL_S);
    }
    return is_alive(group, &exit_status);
}

static void end_group(pid_t group)
{
    int exit_status = 0;
    if (is_alive(group, &exit_status) && kill(-group, SIGTERM) == 0 && outlasts_grace(group)) {
        kill(-group, SIGKILL);
        outlasts_grace(group);
    }
}

/* Keys are looked for in whole lines, so the last one waits unless the server has stopped. */
static void write_log(struct host *host, bool takes_all)
{
    struct text pending = {0};
    struct text safe = {0};
    char bytes[16384];
    ssize_t size = 0;
    while ((size = pread(fileno(host->output), bytes, sizeof bytes,
                         host->logged_bytes + (off_t)pending.length)) > 0) {
        text_append_bytes(&pending, bytes, (size_t)size);
    }
    for (size_t start = 0; start < pending.length;) {
        char *line = pending.data + start;
        size_t length = strcspn(line, "\n");
        if (start + length == pending.length && !takes_all) {
            break;
        }
        size_t taken = start + length < pending.length ? length + 1 : length;
        line[length] = '\0';
        secrets_find_in_log(&host->target.secrets, line);
        target_quote(&host->target, line, &safe);
        text_append(&safe, "\n");
        start += taken;
        host->logged_bytes += (off_t)taken;
    }
    struct error error;
    if (safe.length > 0 && append_and_destroy(host->log.text, &safe, &error) != STATUS_OK) {
        progress_say(host->progress, "warning: %s", error.message);
    }
    text_destroy(&pending);
}

void host_write_log(struct host *host)
{
    if (host->output != NULL) {
        write_log(host, false);
    }
}

static enum status await_server(struct host *host, struct error *error)
{
    const struct deployment_plan *plan = host->plan;
    double deadline_s = clock_now_s() + plan->start_timeout_s;
    int exit_status = 0;
    while (!target_is_ready(&host->target)) {
        is_alive(host->group, &exit_status);
        host_write_log(host);
        if (exit_status != 0) {
            return FAIL(error, STATUS_SYSTEM, "the start command ended with status %d; read %s",
                        exit_status, host->log.text);
        }
        if (stop_signal() != 0) {
            return FAIL(error, STATUS_SYSTEM, "a signal came");
        }
        if (clock_now_s() > deadline_s) {
            return FAIL(error, STATUS_SYSTEM,
                        "%s did not answer within the start-timeout of %g s; read %s", plan->url,
                        plan->start_timeout_s, host->log.text);
        }
        clock_sleep_s(POLL_S);
    }
    return STATUS_OK;
}

static enum status launch(struct host *host, struct error *error)
{
    host->output = host->output != NULL ? host->output : tmpfile();
    if (host->output == NULL || fcntl(fileno(host->output), F_SETFL, O_APPEND) != 0) {
        return FAIL_ERRNO(error, STATUS_SYSTEM, "cannot make a temporary file");
    }
    progress_say(host->progress, "starting %s", host->plan->name);
    prctl(PR_SET_CHILD_SUBREAPER, 1); /* so that workers which outlive the shell can be awaited */
    TRY(run_shell(host, host->plan->start, &host->group, error));
    host->is_started = true;
    TRY(sentry_post(host->group, host->plan->stop, host->agenda->home.text, &host->sentry, error));
    return await_server(host, error);
}

enum status host_start(struct host *host, struct error *error)
{
    const struct deployment_plan *plan = host->plan;
    if (host->target.client == NULL) {
        TRY(target_open(&host->target, plan->url, json_get_string(plan->replay, "api-key-env"),
                        error));
        secrets_find(&host->target.secrets, plan->start != NULL ? plan->start : "");
        secrets_find(&host->target.secrets, plan->stop != NULL ? plan->stop : "");
    }
    bool is_ready = target_is_ready(&host->target);
    if (plan->start == NULL || host->is_started) {
        return is_ready ? STATUS_OK
                        : FAIL(error, STATUS_SYSTEM, "no server is ready at %s", plan->url);
    }
    if (is_ready) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "a server that this campaign did not start answers at %s; stop it, or take "
                    "'start' out to use it",
                    plan->url);
    }
    return launch(host, error);
}

/* A scheduler or a container engine may agree to stop a server well before it is gone. */
static void run_stop_command(struct host *host)
{
    pid_t group = 0;
    struct error error;
    if (run_shell(host, host->plan->stop, &group, &error) != STATUS_OK) {
        progress_say(host->progress, "warning: %s", error.message);
        return;
    }
    int exit_status = 0;
    double deadline_s = clock_now_s() + host->plan->start_timeout_s;
    while (is_alive(group, &exit_status) && clock_now_s() < deadline_s) {
        is_alive(host->group, &(int){0}); /* the command may be waiting for it to vanish */
        clock_sleep_s(POLL_S);
    }
    end_group(group);
    if (exit_status != 0) {
        progress_say(host->progress, "warning: the stop command ended with status %d", exit_status);
    }
}

void host_stop(struct host *host)
{
    if (!host->is_started) {
        return;
    }
    progress_say(host->progress, "stopping %s", host->plan->name);
    if (host->plan->stop != NULL) {
        run_stop_command(host);
    }
    end_group(host->group);
    sentry_dismiss(&host->sentry);
    double deadline_s = clock_now_s() + (host->plan->stop != NULL ? GRACE_S : 0);
    while (clock_now_s() < deadline_s && target_is_ready(&host->target)) {
        clock_sleep_s(POLL_S);
    }
    host->is_started = false;
    write_log(host, true);
}

void host_close(struct host *host)
{
    host_stop(host);
    target_close(&host->target);
    if (host->output != NULL) {
        fclose(host->output);
    }
}
