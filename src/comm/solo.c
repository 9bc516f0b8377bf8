#include "comm/solo.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>

#include "base/memory.h"

struct letter {
    STAILQ_ENTRY(letter) link;
    struct text message;
};

struct mailboxes {
    pthread_mutex_t lock;
    STAILQ_HEAD(, letter) channels[RANKS_CHANNEL_COUNT];
};

static enum status start(struct ranks *ranks, struct error *error)
{
    (void)error;
    struct mailboxes *mailboxes = memory_allocate(1, sizeof *mailboxes);
    pthread_mutex_init(&mailboxes->lock, NULL);
    for (int channel = 0; channel < RANKS_CHANNEL_COUNT; channel++) {
        STAILQ_INIT(&mailboxes->channels[channel]);
    }
    ranks->count = 1;
    ranks->state = mailboxes;
    return STATUS_OK;
}

static void send(struct ranks *ranks, int target, int channel, const void *bytes, size_t size)
{
    (void)target;
    struct mailboxes *mailboxes = ranks->state;
    struct letter *letter = memory_allocate(1, sizeof *letter);
    text_append_bytes(&letter->message, bytes, size);
    pthread_mutex_lock(&mailboxes->lock);
    STAILQ_INSERT_TAIL(&mailboxes->channels[channel], letter, link);
    pthread_mutex_unlock(&mailboxes->lock);
}

static bool receive(struct ranks *ranks, int channel, int *source, struct text *message)
{
    struct mailboxes *mailboxes = ranks->state;
    pthread_mutex_lock(&mailboxes->lock);
    struct letter *letter = STAILQ_FIRST(&mailboxes->channels[channel]);
    if (letter != NULL) {
        STAILQ_REMOVE_HEAD(&mailboxes->channels[channel], link);
    }
    pthread_mutex_unlock(&mailboxes->lock);
    if (letter == NULL) {
        return false;
    }
    *source = 0;
    *message = letter->message;
    free(letter);
    return true;
}

static void finish(struct ranks *ranks)
{
    for (int channel = 0; channel < RANKS_CHANNEL_COUNT; channel++) {
        int source = 0;
        struct text unread = {0};
        while (receive(ranks, channel, &source, &unread)) {
            text_destroy(&unread);
        }
    }
    free(ranks->state);
}

static void abort_job(struct ranks *ranks, int exit_status)
{
    (void)ranks;
    _exit(exit_status);
}

static enum status join(struct ranks *ranks, const int *members, int member_count,
                        struct communicator **communicator, struct error *error)
{
    (void)ranks;
    (void)members;
    (void)member_count;
    (void)communicator;
    return FAIL(error, STATUS_UNSUPPORTED, "collectives through MPI need two ranks or more");
}

const struct rank_ops solo_rank_ops = {RANKS_VERSION, start,   finish, abort_job,
                                       send,          receive, join};
