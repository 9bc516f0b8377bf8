#include "accept/cluster/crew.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "accept/cluster/errands.h"
#include "accept/cluster/intake.h"
#include "base/clock.h"
#include "base/file.h"
#include "result/group.h"

enum {
    REPORTS_AT_A_TIME = 1000,
};

#define IDLE_S 0.002
#define LEAST_PING_INTERVAL_S 0.5
#define PINGS_PER_S 2000.0
#define PROGRESS_INTERVAL_S 0.2
#define ROLL_CALL_S 3.0
/* mpirun follows SIGTERM with SIGKILL after a second, and the result is yet to be written. */
#define LAST_ROLL_CALL_S 0.4

/* Releases the order. */
static void send_order(struct crew *crew, int rank, json_object *order)
{
    const char *line = json_to_line(order);
    crew->ranks->ops->send(crew->ranks, rank, CHANNEL_ORDERS, line, strlen(line));
    json_object_put(order);
}

static void send_word(struct crew *crew, int rank, const char *key, const char *word)
{
    if (crew->mates[rank].is_lost && rank > 0) {
        return;
    }
    json_object *order = json_object_new_object();
    json_set(order, key, word != NULL ? json_new_string(word) : json_object_new_boolean(true));
    send_order(crew, rank, order);
}

static void ping_all(struct crew *crew)
{
    crew->pinged_s = clock_now_s();
    for (int rank = 0; rank < crew->ranks->count; rank++) {
        send_word(crew, rank, "ping", NULL);
    }
}

static void take_reports(struct crew *crew)
{
    int rank = 0;
    struct text message = {0};
    for (int count = 0; count < REPORTS_AT_A_TIME; count++) {
        if (!crew->ranks->ops->receive(crew->ranks, CHANNEL_REPORTS, &rank, &message)) {
            clock_sleep_s(count == 0 ? IDLE_S : 0);
            return;
        }
        crew->mates[rank].heard_s = clock_now_s();
        intake_take(crew, rank, &message);
        text_destroy(&message);
    }
}

void crew_break(struct crew *crew, const char *format, ...)
{
    if (crew->is_broken) {
        return;
    }
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(crew->why_broken.message, sizeof crew->why_broken.message, format, arguments);
    va_end(arguments);
    crew->is_broken = true;
}

void crew_blame(struct crew *crew, int rank, enum check_status status, const char *format, ...)
{
    const char *host = json_get_string(crew->mates[rank].hello, "host");
    struct text reason = {0};
    text_format(&reason, "rank %d%s%s ", rank, host != NULL ? " on " : "",
                host != NULL ? host : "");
    va_list arguments;
    va_start(arguments, format);
    text_format_list(&reason, format, arguments);
    va_end(arguments);
    struct check check = {
        "rank", host != NULL ? host : CLUSTER_SUBJECT, status, reason.data, NAN, NULL, NULL};
    report_check(crew->reporter, &check);
    crew_break(crew, "%s", text_string(&reason));
    text_destroy(&reason);
}

static void lose(struct crew *crew, int rank)
{
    struct mate *mate = &crew->mates[rank];
    struct lh_entry *stage = json_first_member(json_get(mate->answer, "alive"));
    mate->is_lost = true;
    crew_blame(crew, rank, CHECK_TIMED_OUT, "died or hangs: no answer for %.1f s%s%s",
               clock_now_s() - mate->heard_s, stage != NULL ? "; last seen " : "",
               stage != NULL ? json_object_get_string(json_member_value(stage)) : "");
}

static int count_unheard_since(const struct crew *crew, double since_s)
{
    int count = 0;
    for (int rank = 0; rank < crew->ranks->count; rank++) {
        count += !crew->mates[rank].is_lost && crew->mates[rank].heard_s < since_s;
    }
    return count;
}

/* Returns when the roll was called. */
static double await_answers(struct crew *crew, double patience_s)
{
    ping_all(crew);
    double called_s = crew->pinged_s;
    while (clock_now_s() < called_s + patience_s && count_unheard_since(crew, called_s) > 0) {
        take_reports(crew);
    }
    return called_s;
}

static void lose_unheard_since(struct crew *crew, double since_s)
{
    for (int rank = 0; rank < crew->ranks->count; rank++) {
        if (!crew->mates[rank].is_lost && crew->mates[rank].heard_s < since_s) {
            lose(crew, rank);
        }
    }
}

static double ping_interval_s(const struct crew *crew)
{
    return fmax(LEAST_PING_INTERVAL_S, crew->ranks->count / PINGS_PER_S);
}

/* A launcher stops a job when one of its ranks dies, and that rank is the one to name. It is told
 * from those that the launcher has just killed by having missed the ping before, too. */
static void wind_up_on_signal(struct crew *crew)
{
    double earlier_ping_s = fmin(crew->pinged_s, clock_now_s() - ping_interval_s(crew));
    double called_s = await_answers(crew, LAST_ROLL_CALL_S);
    int silent_count = count_unheard_since(crew, called_s);
    lose_unheard_since(crew, silent_count == 1 ? called_s : earlier_ping_s);
    crew_break(crew, "stopped by SIG%s", sigabbrev_np(crew->signals->stop_signal));
}

bool crew_listen(struct crew *crew)
{
    if (!crew->is_broken && supervisor_is_stopping(crew->signals)) {
        wind_up_on_signal(crew);
    }
    if (crew->is_broken) {
        return false;
    }
    take_reports(crew);
    if (clock_now_s() - crew->pinged_s > ping_interval_s(crew)) {
        lose_unheard_since(crew, crew->pinged_s - crew->deadline_s);
        ping_all(crew);
    }
    return !crew->is_broken;
}

bool crew_call_roll(struct crew *crew)
{
    ping_all(crew);
    double called_s = crew->pinged_s;
    double give_up_s = called_s + ROLL_CALL_S + ping_interval_s(crew);
    while (count_unheard_since(crew, called_s) > 0 && clock_now_s() < give_up_s) {
        if (!crew_listen(crew)) {
            return false;
        }
    }
    lose_unheard_since(crew, called_s);
    return crew_listen(crew);
}

static bool is_anyone_busy(const struct crew *crew)
{
    for (int rank = 0; rank < crew->ranks->count; rank++) {
        if (crew->mates[rank].is_busy) {
            return true;
        }
    }
    return false;
}

bool crew_wait(struct crew *crew)
{
    while (is_anyone_busy(crew) && crew_listen(crew)) {
    }
    return !crew->is_broken;
}

struct job crew_job(const struct crew *crew, size_t host, const char *name)
{
    struct job job = *crew->job;
    job.check = name;
    job.host = crew->hosts[host].name;
    job.fault = -1;
    job.target_count = 0;
    job.errand = NULL;
    return job;
}

void crew_order(struct crew *crew, int rank, const struct job *job, const char *log,
                double silence_s)
{
    struct mate *mate = &crew->mates[rank];
    mate->is_busy = true;
    json_object_put(mate->answer);
    mate->answer = NULL;
    json_object *order = json_object_new_object();
    json_set(order, "job", job_to_json(job));
    json_set_string(order, "log", path_format("logs/%s.log", log).text);
    json_set_number(order, "silence_s", silence_s);
    send_order(crew, rank, order);
}

void crew_cancel(struct crew *crew, int rank)
{
    send_word(crew, rank, "cancel", NULL);
}

void crew_report_group(struct crew *crew, const char *name, const struct strings *hosts)
{
    json_object *groups = json_object_new_object();
    json_set(groups, name, group_members(hosts));
    report_environment(crew->reporter, "groups", groups);
    report_subject(crew->reporter, &(struct subject){name, "group", NULL, NULL});
}

void crew_show_progress(struct crew *crew, const char *activity, double remaining_s)
{
    if (clock_now_s() - crew->shown_s < PROGRESS_INTERVAL_S || !isfinite(remaining_s)) {
        return;
    }
    crew->shown_s = clock_now_s();
    json_object *note = json_object_new_object();
    json_set_string(note, "activity", activity);
    json_set_number(note, "remaining_s", remaining_s);
    report_note(crew->reporter, note);
}

void crew_dismiss(struct crew *crew)
{
    bool is_together = !crew->is_broken && !is_anyone_busy(crew);
    /* The leader's own rank goes last: the process may end as soon as it is told. */
    for (int rank = crew->ranks->count - 1; rank >= 0; rank--) {
        send_word(crew, rank, "part", is_together ? "finish" : "abandon");
        json_object_put(crew->mates[rank].hello);
        json_object_put(crew->mates[rank].answer);
        text_destroy(&crew->mates[rank].ending.reason);
    }
    for (size_t host = 0; host < crew->host_count; host++) {
        free(crew->hosts[host].ranks);
    }
    free(crew->hosts);
    free(crew->mates);
    json_object_put(crew->nodes);
}
