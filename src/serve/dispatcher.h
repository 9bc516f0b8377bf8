/* Lets one thread, the client, use an engine that runs on another. Parsing, tokenising and writing
 * to sockets then never hold up a step, nor a long step a reply.
 *
 * The client submits jobs and collects news of them. Every job gets one last piece of news, and is
 * the dispatcher's until then, as is all that its request points to. */
#pragma once

#include <sys/queue.h>

#include "serve/engine.h"

struct job {
    struct engine_request request; /* checked; its `owner` comes back in the news */

    /* The dispatcher's own. */
    TAILQ_ENTRY(job) neighbours;
    uint64_t ticket;
    bool is_abandoned;
};

/* The last is one that is dropped, or whose output has an ending. Release each with free(). */
struct news {
    struct news *next;
    bool is_dropped; /* abandoned, or the engine has failed or stopped: only the owner is set */
    struct engine_output output;
    struct scored_token alternatives[ENGINE_MOST_ALTERNATIVES];
    char text[];
};

struct dispatcher;

/* Destroy it even if this fails. */
enum status dispatcher_create(struct engine *engine, struct dispatcher **created,
                              struct error *error);

/* NULL is fine. All news must have been collected. */
void dispatcher_destroy(struct dispatcher *dispatcher);

/* For the engine's thread. It returns once it is stopped, and has dropped what was left. After a
 * failure, which it then returns, it goes on and drops every job. */
enum status dispatcher_run(struct dispatcher *dispatcher, struct error *error);

/* The rest is for the client. */
void dispatcher_submit(struct dispatcher *dispatcher, struct job *job);
void dispatcher_abandon(struct dispatcher *dispatcher, struct job *job);
void dispatcher_stop(struct dispatcher *dispatcher);

/* Empties the prefix cache before any later job starts. Every job must have had its last news. */
void dispatcher_forget(struct dispatcher *dispatcher);

/* It can be read whenever there is news. */
int dispatcher_descriptor(const struct dispatcher *dispatcher);

/* All the news so far, oldest first; NULL for none. */
struct news *dispatcher_collect(struct dispatcher *dispatcher);

/* As of the last news. Jobs that the engine has yet to see count as waiting. */
struct engine_counts dispatcher_counts(struct dispatcher *dispatcher);

/* Why the engine has failed, or NULL. */
const char *dispatcher_failure(struct dispatcher *dispatcher);
