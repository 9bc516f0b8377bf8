/* One thread sends and reads, and sending comes first. Traces come in bursts of long prompts, so
 * bodies are written a little ahead, in time that would be spent waiting. */
#include "trace/replay/playback.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "train/stop.h"

#define TICK_S 0.1
#define WRITING_S_A_TOKEN 2e-8 /* generously */
#define MOST_BYTES_AHEAD (64 * MIB)

enum {
    MOST_BODIES_AHEAD = 256,
    MOST_UNANSWERED = 100,
};

struct sender {
    const struct playback *playback;
    struct playback_report *report;
    struct path url;
    struct http_streams *streams;
    struct timetable *timetable;
    double started_s;
    size_t ended_count;
    size_t unanswered_count; /* in a row */

    int32_t *prompt;     /* room for the longest */
    struct text *bodies; /* by request; empty but for those written and not yet sent */
    size_t written_count;
    size_t bytes_ahead;
};

struct flight {
    struct sender *sender;
    size_t request;
    double due_s;
    double sent_s;
    struct text body;
    struct completion completion;
};

static double elapsed_s(const struct sender *sender)
{
    return clock_now_s() - sender->started_s;
}

static void write_next_body(struct sender *sender)
{
    const struct playback *playback = sender->playback;
    const struct paired_request *request = &playback->trace->requests[sender->written_count];
    struct text *body = &sender->bodies[sender->written_count++];
    paired_expand(playback->trace, request, &playback->range, sender->prompt);
    completion_write_body(playback->target, sender->prompt, request->input_tokens,
                          request->output_tokens, body);
    sender->bytes_ahead += body->length;
}

static bool can_write_ahead(const struct sender *sender, double spare_s)
{
    const struct paired_trace *trace = sender->playback->trace;
    return sender->written_count < trace->request_count &&
           sender->written_count < sender->report->sent_count + MOST_BODIES_AHEAD &&
           sender->bytes_ahead < MOST_BYTES_AHEAD &&
           trace->requests[sender->written_count].input_tokens * WRITING_S_A_TOKEN < spare_s;
}

static bool receive(void *context, long code, const char *bytes, size_t size)
{
    struct flight *flight = context;
    return completion_receive(&flight->completion, code, bytes, size);
}

static struct outcome outcome_of(const struct flight *flight, const struct paired_request *request,
                                 double now_s)
{
    const struct completion *completion = &flight->completion;
    double started_s = flight->sender->started_s;
    struct outcome outcome = {
        .id = request->id,
        .due_s = flight->due_s,
        .sent_s = flight->sent_s,
        .first_token_s = completion->chunk_count > 0 ? completion->chunks_s[0] - started_s : NAN,
        .ended_s = now_s,
        .input_tokens = request->input_tokens,
        .output_tokens = (uint32_t)completion->output_tokens,
        .cached_tokens = completion->cached_tokens,
        .has_failed = completion->failure.length > 0,
    };
    if (!outcome.has_failed) {
        outcome.ended_s = completion->chunks_s[completion->chunk_count - 1] - started_s;
    }
    return outcome;
}

static void end_flight(void *context, long code, const char *failure)
{
    struct flight *flight = context;
    struct sender *sender = flight->sender;
    const struct playback_listener *listener = &sender->playback->listener;
    const struct paired_request *request = &sender->playback->trace->requests[flight->request];
    double now_s = elapsed_s(sender);
    completion_end(&flight->completion, request, code, failure);
    struct outcome outcome = outcome_of(flight, request, now_s);
    listener->hear(listener->context, flight->request, &outcome, &flight->completion);
    timetable_end(sender->timetable, flight->request, now_s);
    sender->ended_count++;
    sender->unanswered_count = code == 0 ? sender->unanswered_count + 1 : 0;
    completion_destroy(&flight->completion);
    text_destroy(&flight->body);
    free(flight);
}

static void send_request(struct sender *sender, struct appointment appointment)
{
    const struct playback *playback = sender->playback;
    struct playback_report *report = sender->report;
    while (sender->written_count <= appointment.request) {
        write_next_body(sender);
    }
    struct flight *flight = memory_allocate(1, sizeof *flight);
    *flight = (struct flight){
        .sender = sender,
        .request = appointment.request,
        .due_s = appointment.due_s,
        .sent_s = elapsed_s(sender),
        .body = sender->bodies[appointment.request],
        .completion = completion_begin(playback->target,
                                       playback->trace->requests[appointment.request].output_tokens,
                                       playback->keeps_text),
    };
    sender->bodies[appointment.request] = (struct text){0};
    sender->bytes_ahead -= flight->body.length;
    timetable_take(sender->timetable);
    size_t open_count = ++report->sent_count - sender->ended_count;
    report->most_open = open_count > report->most_open ? open_count : report->most_open;
    struct http_stream_request request = {sender->url.text, &flight->body, playback->timeout_s,
                                          receive,          end_flight,    flight};
    http_streams_start(sender->streams, &request);
}

static enum status tick(struct sender *sender, double now_s, struct error *error)
{
    const struct playback *playback = sender->playback;
    size_t count = playback->trace->request_count;
    double remaining_s = playback->trace->requests[count - 1].arrival_s - now_s;
    struct path activity =
        path_format("%s: %zu of %zu requests have ended, and %zu are open", playback->activity,
                    sender->ended_count, count, sender->report->sent_count - sender->ended_count);
    progress_update(playback->progress, activity.text,
                    playback->pacing != PACING_CLOSED && remaining_s > 0 ? remaining_s : NAN);
    if (playback->monitor != NULL) {
        TRY(monitor_poll(playback->monitor, sender->streams, now_s, error));
    }
    const struct playback_listener *listener = &playback->listener;
    return listener->tick != NULL ? listener->tick(listener->context, error) : STATUS_OK;
}

static enum status send_all(struct sender *sender, struct error *error)
{
    double tick_s = TICK_S;
    while (sender->ended_count < sender->playback->trace->request_count) {
        if (stop_signal() != 0 || sender->unanswered_count >= MOST_UNANSWERED) {
            sender->report->ending =
                stop_signal() != 0 ? PLAYBACK_INTERRUPTED : PLAYBACK_UNANSWERED;
            break;
        }
        double now_s = elapsed_s(sender);
        struct appointment next = timetable_next(sender->timetable, now_s);
        if (next.due_s <= now_s) {
            send_request(sender, next);
        } else if (tick_s <= now_s) {
            TRY(tick(sender, now_s, error));
            tick_s = now_s + TICK_S;
        } else if (can_write_ahead(sender, next.due_s - now_s)) {
            write_next_body(sender);
            http_streams_wait(sender->streams, clock_now_s());
        } else {
            http_streams_wait(sender->streams, sender->started_s + fmin(next.due_s, tick_s));
        }
    }
    return STATUS_OK;
}

enum status playback_run(const struct playback *playback, struct playback_report *report,
                         struct error *error)
{
    const struct paired_trace *trace = playback->trace;
    struct sender sender = {
        .playback = playback,
        .report = report,
        .url = path_format("%s/v1/completions", playback->target->root.text),
        .timetable = timetable_create(trace, playback->pacing),
        .prompt = memory_allocate((size_t)trace->most_total_tokens + 1, sizeof *sender.prompt),
        .bodies = memory_allocate(trace->request_count + 1, sizeof *sender.bodies),
    };
    *report = (struct playback_report){.ending = PLAYBACK_COMPLETED};
    enum status status = http_streams_create(playback->target->api_key, &sender.streams, error);
    if (status == STATUS_OK) {
        while (can_write_ahead(&sender, INFINITY)) {
            write_next_body(&sender);
        }
        sender.started_s = clock_now_s();
        status = send_all(&sender, error);
    }
    http_streams_destroy(sender.streams);
    report->duration_s = elapsed_s(&sender);
    for (size_t index = 0; index < sender.written_count; index++) {
        text_destroy(&sender.bodies[index]);
    }
    free(sender.bodies);
    free(sender.prompt);
    timetable_destroy(sender.timetable);
    return status;
}
