/* The engine's thread holds the lock except during a step, which is where all its time goes.
 *
 * Abandoning only marks a job, so it is harmless while the job's last news is on its way. */
#include "serve/dispatcher.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/memory.h"

TAILQ_HEAD(jobs, job);

struct dispatcher {
    struct engine *engine;
    int descriptor;
    pthread_mutex_t lock;
    pthread_cond_t has_work;

    struct jobs submitted;
    size_t submitted_count;
    struct jobs started;
    bool has_abandoned;
    bool must_forget;
    bool is_stopped;

    struct news *news;
    struct news **news_end;
    struct engine_counts counts;
    enum status status;
    struct error failure; /* never written again once the status says so */
};

enum status dispatcher_create(struct engine *engine, struct dispatcher **created,
                              struct error *error)
{
    struct dispatcher *dispatcher = memory_allocate(1, sizeof *dispatcher);
    *created = dispatcher;
    dispatcher->engine = engine;
    dispatcher->news_end = &dispatcher->news;
    TAILQ_INIT(&dispatcher->submitted);
    TAILQ_INIT(&dispatcher->started);
    pthread_mutex_init(&dispatcher->lock, NULL);
    pthread_cond_init(&dispatcher->has_work, NULL);
    dispatcher->descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return dispatcher->descriptor >= 0
               ? STATUS_OK
               : FAIL_ERRNO(error, STATUS_SYSTEM, "cannot make an event descriptor");
}

void dispatcher_destroy(struct dispatcher *dispatcher)
{
    if (dispatcher == NULL) {
        return;
    }
    if (dispatcher->descriptor >= 0) {
        close(dispatcher->descriptor);
    }
    pthread_cond_destroy(&dispatcher->has_work);
    pthread_mutex_destroy(&dispatcher->lock);
    free(dispatcher);
}

static struct news *post(struct dispatcher *dispatcher, const struct job *job, size_t text_length)
{
    struct news *news = memory_allocate(1, sizeof *news + text_length);
    if (dispatcher->news == NULL) {
        eventfd_write(dispatcher->descriptor, 1);
    }
    *dispatcher->news_end = news;
    dispatcher->news_end = &news->next;
    news->output.owner = job->request.owner;
    return news;
}

static void post_output(struct dispatcher *dispatcher, const struct engine_output *output)
{
    struct job *job = output->owner;
    struct news *news = post(dispatcher, job, output->text_length);
    news->output = *output;
    news->output.owner = job->request.owner;
    news->output.text = memcpy(news->text, output->text, output->text_length);
    news->output.alternatives =
        memcpy(news->alternatives, output->alternatives,
               job->request.sampling.alternative_count * sizeof *output->alternatives);
    if (output->ending != ENGINE_GOES_ON) {
        TAILQ_REMOVE(&dispatcher->started, job, neighbours);
    }
}

static void start_submitted(struct dispatcher *dispatcher)
{
    for (; dispatcher->submitted_count > 0; dispatcher->submitted_count--) {
        struct job *job = TAILQ_FIRST(&dispatcher->submitted);
        struct engine_request request = job->request;
        request.owner = job;
        TAILQ_REMOVE(&dispatcher->submitted, job, neighbours);
        TAILQ_INSERT_TAIL(&dispatcher->started, job, neighbours);
        if (dispatcher->status == STATUS_OK) {
            dispatcher->status =
                engine_add(dispatcher->engine, &request, &job->ticket, &dispatcher->failure);
        }
    }
}

static void drop_unwanted(struct dispatcher *dispatcher)
{
    bool drops_all = dispatcher->is_stopped || dispatcher->status != STATUS_OK;
    struct job *next = NULL;
    if (!drops_all && !dispatcher->has_abandoned) {
        return;
    }
    for (struct job *job = TAILQ_FIRST(&dispatcher->started); job != NULL; job = next) {
        next = TAILQ_NEXT(job, neighbours);
        if (drops_all || job->is_abandoned) {
            engine_cancel(dispatcher->engine, job->ticket);
            TAILQ_REMOVE(&dispatcher->started, job, neighbours);
            post(dispatcher, job, 0)->is_dropped = true;
        }
    }
    dispatcher->has_abandoned = false;
}

static void step(struct dispatcher *dispatcher)
{
    const struct engine_output *outputs = NULL;
    size_t count = 0;
    pthread_mutex_unlock(&dispatcher->lock);
    enum status status = engine_step(dispatcher->engine, &outputs, &count, &dispatcher->failure);
    pthread_mutex_lock(&dispatcher->lock);
    dispatcher->status = status;
    for (size_t index = 0; index < count; index++) {
        post_output(dispatcher, &outputs[index]);
    }
}

/* The engine has no job, but may still have a step in flight. */
static void forget(struct dispatcher *dispatcher)
{
    while (dispatcher->status == STATUS_OK && !engine_is_idle(dispatcher->engine)) {
        step(dispatcher);
    }
    if (dispatcher->status == STATUS_OK) {
        engine_forget(dispatcher->engine);
    }
    dispatcher->must_forget = false;
}

enum status dispatcher_run(struct dispatcher *dispatcher, struct error *error)
{
    pthread_mutex_lock(&dispatcher->lock);
    for (;;) {
        if (dispatcher->must_forget) {
            forget(dispatcher);
        }
        start_submitted(dispatcher);
        drop_unwanted(dispatcher);
        dispatcher->counts = engine_counts(dispatcher->engine);
        if (dispatcher->is_stopped) {
            break;
        }
        if (dispatcher->status == STATUS_OK && !engine_is_idle(dispatcher->engine)) {
            step(dispatcher);
        } else {
            pthread_cond_wait(&dispatcher->has_work, &dispatcher->lock);
        }
    }
    pthread_mutex_unlock(&dispatcher->lock);
    *error = dispatcher->failure;
    return dispatcher->status;
}

void dispatcher_submit(struct dispatcher *dispatcher, struct job *job)
{
    pthread_mutex_lock(&dispatcher->lock);
    TAILQ_INSERT_TAIL(&dispatcher->submitted, job, neighbours);
    dispatcher->submitted_count++;
    pthread_cond_signal(&dispatcher->has_work);
    pthread_mutex_unlock(&dispatcher->lock);
}

/* It need wake nobody: an engine that has the job is not idle. */
void dispatcher_abandon(struct dispatcher *dispatcher, struct job *job)
{
    pthread_mutex_lock(&dispatcher->lock);
    job->is_abandoned = true;
    dispatcher->has_abandoned = true;
    pthread_mutex_unlock(&dispatcher->lock);
}

void dispatcher_stop(struct dispatcher *dispatcher)
{
    pthread_mutex_lock(&dispatcher->lock);
    dispatcher->is_stopped = true;
    pthread_cond_signal(&dispatcher->has_work);
    pthread_mutex_unlock(&dispatcher->lock);
}

/* It need wake nobody: the next job does. */
void dispatcher_forget(struct dispatcher *dispatcher)
{
    pthread_mutex_lock(&dispatcher->lock);
    dispatcher->must_forget = true;
    pthread_mutex_unlock(&dispatcher->lock);
}

int dispatcher_descriptor(const struct dispatcher *dispatcher)
{
    return dispatcher->descriptor;
}

struct news *dispatcher_collect(struct dispatcher *dispatcher)
{
    eventfd_t count = 0;
    pthread_mutex_lock(&dispatcher->lock);
    struct news *news = dispatcher->news;
    dispatcher->news = NULL;
    dispatcher->news_end = &dispatcher->news;
    eventfd_read(dispatcher->descriptor, &count);
    pthread_mutex_unlock(&dispatcher->lock);
    return news;
}

struct engine_counts dispatcher_counts(struct dispatcher *dispatcher)
{
    pthread_mutex_lock(&dispatcher->lock);
    struct engine_counts counts = dispatcher->counts;
    counts.waiting += dispatcher->submitted_count;
    pthread_mutex_unlock(&dispatcher->lock);
    return counts;
}

const char *dispatcher_failure(struct dispatcher *dispatcher)
{
    pthread_mutex_lock(&dispatcher->lock);
    const char *message = dispatcher->status != STATUS_OK ? dispatcher->failure.message : NULL;
    pthread_mutex_unlock(&dispatcher->lock);
    return message;
}
