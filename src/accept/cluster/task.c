#include "accept/cluster/task.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "accept/campaign.h"
#include "accept/cluster/drill.h"
#include "accept/cluster/errands.h"
#include "base/file.h"
#include "base/memory.h"
#include "comm/launcher.h"
#include "result/run_folder.h"

struct task {
    struct ranks *ranks;
    json_object *order;
    struct job job;
    struct supervisor supervisor;
    struct ending ending;
    pthread_t thread;
    bool has_thread;
    atomic_bool is_done;

    pthread_mutex_t lock; /* over the two below */
    json_object *stages;  /* by subject */
    double remaining_s;
};

void send_report(struct ranks *ranks, json_object *report)
{
    const char *line = json_to_line(report);
    ranks->ops->send(ranks, 0, CHANNEL_REPORTS, line, strlen(line));
    json_object_put(report);
}

static void set_stage(struct task *task, const char *subject, const char *stage, double remaining_s)
{
    pthread_mutex_lock(&task->lock);
    json_set_string(task->stages, subject, stage);
    task->remaining_s = remaining_s;
    pthread_mutex_unlock(&task->lock);
}

static void on_message(void *context, json_object *message)
{
    struct task *task = context;
    json_object *heartbeat = json_get(message, "heartbeat");
    if (json_get_string(heartbeat, "subject") != NULL) {
        set_stage(task, json_get_string(heartbeat, "subject"), json_get_string(heartbeat, "stage"),
                  NAN);
    } else if (json_get(message, "end") == NULL) {
        send_report(task->ranks, json_object_get(message));
    }
}

static void on_fragment(void *context, json_object *fragment)
{
    struct task *task = context;
    json_object *report = json_object_new_object();
    json_set(report, "fragment", json_object_get(fragment));
    send_report(task->ranks, report);
}

static void on_progress(void *context, const char *activity, double remaining_s)
{
    struct task *task = context;
    set_stage(task, task->job.host, activity, remaining_s);
}

/* The errand is {"settings": {...}, "spec": "its text"}. */
static enum status run_campaign(struct task *task, struct error *error)
{
    const struct job *job = &task->job;
    const char *spec = json_get_string(job->errand, "spec");
    if (spec != NULL) {
        TRY(file_write_atomic(path_join(job->folder, SPEC_FILE).text, spec, strlen(spec), error));
    }
    struct campaign_settings settings =
        campaign_settings_from_json(json_get(job->errand, "settings"));
    settings.sysroot = *job->sysroot != '\0' ? job->sysroot : NULL;
    settings.fault = job->fault;
    struct campaign_observer observer = {on_fragment, on_progress, task};
    struct record *record = record_create();
    enum status status =
        campaign_run(&settings, &task->supervisor, job->folder, record, &observer, error);
    record_destroy(record);
    return status;
}

static enum status run_in_worker(struct task *task, struct error *error)
{
    struct path log = path_join(task->job.folder, json_get_string(task->order, "log"));
    TRY(folder_create(path_parent(log.text).text, error));
    struct assignment assignment = {
        .program = "/proc/self/exe",
        .job = job_to_json(&task->job),
        .log_path = log.text,
        .deadline_s = INFINITY,
        .silence_s = json_get_number(task->order, "silence_s"),
        .kill_wait_s = WORKER_KILL_WAIT_S,
        .context = task,
        .on_message = on_message,
    };
    enum status status = supervisor_run(&task->supervisor, &assignment, &task->ending, error);
    json_object_put(assignment.job);
    return status;
}

static enum status carry_out(struct task *task, struct error *error)
{
    struct reporter reporter = {-1, PTHREAD_MUTEX_INITIALIZER, on_message, task};
    if (string_equal(task->job.check, ERRAND_MPI_EXCHANGE)) {
        return contender_run_with_mpi(&task->job, task->ranks, &reporter, error);
    }
    launcher_unbind(); /* each device's thread then moves next to its device */
    if (string_equal(task->job.check, ERRAND_CAMPAIGN)) {
        return run_campaign(task, error);
    }
    if (string_equal(task->job.check, ERRAND_DRILL)) {
        return drill_run(&task->job, task->ranks, &reporter, error);
    }
    return run_in_worker(task, error);
}

static void end_in_error(struct task *task, const char *reason)
{
    task->ending.status = CHECK_ERROR;
    text_destroy(&task->ending.reason);
    text_append(&task->ending.reason, reason);
}

static void *run_task(void *argument)
{
    struct task *task = argument;
    struct error error;
    if (carry_out(task, &error) != STATUS_OK) {
        end_in_error(task, error.message);
    }
    task->is_done = true;
    return NULL;
}

struct task *task_start(struct ranks *ranks, const struct job *own, json_object *order)
{
    struct task *task = memory_allocate(1, sizeof *task);
    task->ranks = ranks;
    task->order = json_object_get(order);
    task->supervisor.signals = -1;
    task->ending.status = CHECK_COMPLETED;
    task->stages = json_object_new_object();
    task->remaining_s = NAN;
    pthread_mutex_init(&task->lock, NULL);
    struct error error = {"cannot start a thread"};
    if (job_from_json(json_get(order, "job"), &task->job, &error) == STATUS_OK) {
        task->job.folder = own->folder;
        task->job.sysroot = own->sysroot;
        task->has_thread = pthread_create(&task->thread, NULL, run_task, task) == 0;
    }
    if (!task->has_thread) {
        end_in_error(task, error.message);
        task->is_done = true;
    }
    return task;
}

bool task_is_done(const struct task *task)
{
    return task->is_done;
}

void task_cancel(struct task *task)
{
    task->supervisor.stop_signal = SIGTERM;
}

void task_describe(struct task *task, json_object *answer)
{
    pthread_mutex_lock(&task->lock);
    JSON_FOR_EACH (member, task->stages) {
        const char *stage = json_object_get_string(json_member_value(member));
        json_set_string(json_get(answer, "alive"), json_member_key(member),
                        *stage != '\0' ? stage : NULL);
    }
    json_set_number(answer, "remaining_s", task->remaining_s);
    pthread_mutex_unlock(&task->lock);
}

json_object *task_finish(struct task *task)
{
    if (task->has_thread) {
        pthread_join(task->thread, NULL);
    }
    json_object *ended = json_object_new_object();
    json_set_string(ended, "status", check_status_names[task->ending.status]);
    json_set_string(ended, "reason", text_string(&task->ending.reason));
    json_set_flag(ended, "suspended", task->ending.was_suspended);
    text_destroy(&task->ending.reason);
    json_object_put(task->stages);
    json_object_put(task->order);
    free(task);
    return ended;
}
