#include "comm/watch.h"

#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"

#define PULSE_INTERVAL_S 0.1

/* The watch's clock skips longer gaps, or a job that was suspended would blame its ranks. */
#define LONGEST_TICK_S 0.5

enum {
    PULSE_CHANNEL = 0,
    REPORT_DEADLINE_S = 60,
};

struct watch {
    struct ranks *ranks;
    pthread_t thread;

    pthread_mutex_t lock; /* over this group */
    struct watch_orders orders;
    enum status (*inspect)(void *context, struct error *error);
    void *inspected;
    struct pulse own;
    bool is_over;

    /* The thread's own. */
    struct vitals *watched; /* from rank 0 on */
    int watched_count;
    struct moment moment;
};

static void take_pulse(struct vitals *vitals, const struct pulse *pulse, double now_s)
{
    const struct pulse *known = &vitals->pulse;
    if (pulse->host_calls != known->host_calls || pulse->device_calls != known->device_calls ||
        pulse->is_inside != known->is_inside) {
        vitals->moved_s = now_s;
    }
    if (known->status == STATUS_OK) {
        vitals->failed_s = now_s;
    }
    vitals->heard_s = now_s;
    vitals->pulse = *pulse;
}

static void exchange_pulses(struct watch *watch, const struct pulse *own)
{
    struct ranks *ranks = watch->ranks;
    size_t size = own->status != STATUS_OK ? sizeof *own : offsetof(struct pulse, failure);
    ranks->ops->send(ranks, ranks->rank > 0 ? 0 : ranks->count - 1, PULSE_CHANNEL, own, size);
    if (ranks->rank == 0) {
        take_pulse(&watch->watched[0], own, watch->moment.now_s);
    }
    int source = 0;
    struct text message = {0};
    while (ranks->ops->receive(ranks, PULSE_CHANNEL, &source, &message)) {
        struct pulse pulse = {0};
        if (source < watch->watched_count && message.length <= sizeof pulse) {
            memcpy(&pulse, message.data, message.length);
            take_pulse(&watch->watched[source], &pulse, watch->moment.now_s);
        }
        text_destroy(&message);
    }
}

/* The lock is held, and after a mishap for good. */
static void look_for_mishap(struct watch *watch)
{
    struct moment *moment = &watch->moment;
    struct mishap mishap;
    moment->timeout_s = watch->orders.timeout_s;
    if (isnan(moment->signalled_s) && watch->orders.stop_signal() == SIGTERM) {
        moment->signalled_s = moment->now_s;
    }
    if (watch->watched_count > 0 &&
        mishap_find(watch->watched, watch->watched_count, *moment, &mishap)) {
        alarm(REPORT_DEADLINE_S);
        watch->ranks->ops->abort(watch->ranks,
                                 watch->orders.report(watch->orders.context, &mishap));
    }
}

static void *keep_watch(void *argument)
{
    struct watch *watch = argument;
    double ticked_s = clock_now_s();
    pthread_mutex_lock(&watch->lock);
    while (!watch->is_over) {
        struct pulse own = watch->own;
        if (own.status == STATUS_OK && watch->inspect != NULL) {
            own.status = watch->inspect(watch->inspected, &own.failure);
        }
        pthread_mutex_unlock(&watch->lock);
        exchange_pulses(watch, &own);
        pthread_mutex_lock(&watch->lock);
        look_for_mishap(watch);
        pthread_mutex_unlock(&watch->lock);

        clock_sleep_s(PULSE_INTERVAL_S);
        double now_s = clock_now_s();
        watch->moment.now_s += fmin(now_s - ticked_s, LONGEST_TICK_S);
        ticked_s = now_s;
        pthread_mutex_lock(&watch->lock);
    }
    pthread_mutex_unlock(&watch->lock);
    return NULL;
}

static void destroy(struct watch *watch)
{
    pthread_mutex_destroy(&watch->lock);
    free(watch->watched);
    free(watch);
}

enum status watch_start(struct ranks *ranks, const struct attribute *hosts,
                        const struct watch_orders *orders, struct watch **watch,
                        struct error *error)
{
    struct watch *created = memory_allocate(1, sizeof *created);
    created->ranks = ranks;
    created->orders = *orders;
    created->moment.signalled_s = NAN;
    created->watched_count = ranks->rank == 0 ? ranks->count : ranks->rank == ranks->count - 1;
    created->watched = memory_allocate((size_t)created->watched_count + 1, sizeof(struct vitals));
    for (int rank = 0; rank < created->watched_count; rank++) {
        created->watched[rank].host = hosts[rank].text;
    }
    pthread_mutex_init(&created->lock, NULL);
    if (pthread_create(&created->thread, NULL, keep_watch, created) != 0) {
        destroy(created);
        return FAIL(error, STATUS_SYSTEM, "cannot start a thread");
    }
    *watch = created;
    return STATUS_OK;
}

void watch_stop(struct watch *watch)
{
    if (watch == NULL) {
        return;
    }
    pthread_mutex_lock(&watch->lock);
    watch->is_over = true;
    pthread_mutex_unlock(&watch->lock);
    pthread_join(watch->thread, NULL);
    destroy(watch);
}

void watch_instruct(struct watch *watch, const struct watch_orders *orders)
{
    if (watch == NULL) {
        return;
    }
    pthread_mutex_lock(&watch->lock);
    watch->orders = *orders;
    pthread_mutex_unlock(&watch->lock);
}

void watch_inspect(struct watch *watch, enum status (*inspect)(void *context, struct error *error),
                   void *context)
{
    if (watch == NULL) {
        return;
    }
    pthread_mutex_lock(&watch->lock);
    watch->inspect = inspect;
    watch->inspected = context;
    pthread_mutex_unlock(&watch->lock);
}

void watch_enter(struct watch *watch, enum venture venture, const char *what, const char *axis)
{
    if (watch == NULL) {
        return;
    }
    struct pulse *own = &watch->own;
    pthread_mutex_lock(&watch->lock);
    own->host_calls += venture == VENTURE_ON_HOST;
    own->device_calls = venture == VENTURE_ON_HOST ? 0 : own->device_calls + 1;
    own->is_inside = true;
    own->has_enqueued = venture == VENTURE_ON_GPU;
    if (axis != NULL) {
        snprintf(own->latest, sizeof own->latest, "%s along the %s axis", what, axis);
    } else {
        snprintf(own->latest, sizeof own->latest, "%s", what);
    }
    pthread_mutex_unlock(&watch->lock);
}

void watch_leave(struct watch *watch)
{
    if (watch == NULL) {
        return;
    }
    pthread_mutex_lock(&watch->lock);
    watch->own.is_inside = false;
    pthread_mutex_unlock(&watch->lock);
}

void watch_confess(struct watch *watch, enum status status, const struct error *error)
{
    if (watch == NULL) {
        return;
    }
    pthread_mutex_lock(&watch->lock);
    watch->own.status = status;
    if (status != STATUS_OK) {
        error_format(&watch->own.failure, "%s", error->message);
    }
    pthread_mutex_unlock(&watch->lock);
}
