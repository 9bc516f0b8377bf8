#include "accept/exchange.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "accept/team.h"
#include "base/file.h"
#include "base/memory.h"
#include "device/fault.h"
#include "probe/nccl_settings.h"
#include "result/size.h"

enum {
    /* Each of an addend's two terms sums to at most this, so the whole is exact in fp32. */
    TERM_LIMIT = 1 << 23,
    WEIGHT_PERIOD = 251,
};

struct seat {
    struct communicator *communicator;
    float *send;
    float *receive;
    float *tokens; /* two numbers, for barriers */
};

struct meeting {
    const struct exchange *exchange;
    size_t station_count;
    uint32_t total_weight;
    pthread_mutex_t timing_lock;
    struct seat seats[MOST_DEVICES];
};

static uint32_t weight_of(size_t rank)
{
    return 1 + (uint32_t)(rank % WEIGHT_PERIOD);
}

/* What rank `sender` sends at a point, from its first element. */
static struct addend_args addends_of(const struct station *station, const struct meeting *meeting,
                                     size_t point, size_t sender)
{
    uint32_t second_range = TERM_LIMIT / meeting->total_weight;
    return (struct addend_args){
        .count = schedule_part_length(meeting->exchange->schedule, point),
        .seed = random_word(station->job->seed, point),
        .first_range = TERM_LIMIT / (uint32_t)meeting->exchange->schedule->rank_count,
        .second_range = second_range > 0 ? second_range : 1,
        .copies = 1,
        .weight = weight_of(sender),
        .mismatches = station->mismatches,
    };
}

static enum status fill(struct station *station, const struct meeting *meeting, size_t point,
                        const struct collective_args *args, struct error *error)
{
    const struct communicator *own = args->communicator;
    struct addend_args addends = addends_of(station, meeting, point, (size_t)own->rank);
    addends.elements = meeting->seats[station->index].send;
    addends.count *= collective_sends_parts(args->collective) ? (size_t)own->rank_count : 1;
    TRY(station->device->diagnostic.addend_fill(station->stream, &addends, error));
    return station->device->runtime.synchronize(station->stream, error);
}

static size_t sender_of(const struct collective_args *args, size_t part)
{
    const struct communicator *own = args->communicator;
    if (args->collective == COLLECTIVE_SENDRECV) {
        return (size_t)((own->rank + own->rank_count - 1) % own->rank_count);
    }
    return part;
}

static size_t received_parts(const struct collective_args *args)
{
    return collective_receives_parts(args->collective) ? (size_t)args->communicator->rank_count : 1;
}

static enum status verify(struct station *station, const struct meeting *meeting, size_t point,
                          const struct collective_args *args, struct mismatches *found,
                          struct error *error)
{
    const struct communicator *own = args->communicator;
    for (size_t part = 0; part < received_parts(args); part++) {
        struct addend_args expected = addends_of(station, meeting, point, sender_of(args, part));
        expected.elements = (float *)args->receive + part * args->part_length;
        if (collective_sends_parts(args->collective)) {
            expected.base_index = (size_t)own->rank * args->part_length;
        }
        if (collective_adds(args->collective)) {
            expected.copies = (uint32_t)own->rank_count;
            expected.weight = meeting->total_weight;
        }
        TRY(station->device->diagnostic.addend_check(station->stream, &expected, error));
    }
    return station_take_mismatches(station, found, error);
}

static enum status enqueue(struct station *station, const void *args, struct error *error)
{
    return fault_run_collective(station->stream, args, error);
}

/* The warm-up's result is wiped, so that only a timed iteration can pass. The ranks then line up,
 * so that none is timed while it waits for a latecomer. */
static enum status time_point(struct station *station, const struct meeting *meeting,
                              const struct collective_args *args, double *time_s,
                              struct error *error)
{
    const struct schedule *schedule = meeting->exchange->schedule;
    float *tokens = meeting->seats[station->index].tokens;
    struct collective_args barrier = {.communicator = args->communicator,
                                      .collective = COLLECTIVE_ALL_REDUCE,
                                      .type = ELEMENT_FP32,
                                      .send = tokens,
                                      .receive = tokens + 1,
                                      .part_length = 1};
    size_t word_count = (received_parts(args) * args->part_length + 1) / 2;
    for (size_t turn = 0; turn < schedule->warm_ups; turn++) {
        TRY(enqueue(station, args, error));
    }
    TRY(station_fill(station, args->receive, word_count, (struct pattern){UINT64_MAX, 0}, error));
    TRY(args->communicator->run(station->stream, &barrier, error));
    TRY(station->device->runtime.synchronize(station->stream, error));
    return station_time(station, (struct repeatable){enqueue, args}, schedule->iterations, time_s,
                        error);
}

static enum status run_point(struct station *station, struct meeting *meeting, size_t point,
                             struct error *error)
{
    const struct exchange *exchange = meeting->exchange;
    const struct seat *seat = &meeting->seats[station->index];
    const struct schedule_point *item = &exchange->schedule->points[point];
    struct collective_args args = {.communicator = seat->communicator,
                                   .collective = item->collective,
                                   .type = ELEMENT_FP32,
                                   .send = seat->send,
                                   .receive = seat->receive,
                                   .part_length = schedule_part_length(exchange->schedule, point)};
    struct path what = path_format("%s of %s", collective_names[item->collective],
                                   size_show(item->size_bytes).text);
    struct timing timing = {point, seat->communicator->rank, station->target->subject, 0, 0};
    struct mismatches found;
    station_stage(station, "preparing %s", what.text);
    TRY(fill(station, meeting, point, &args, error));
    station_stage(station, WAITING_STAGE " in %s", what.text);
    TRY(time_point(station, meeting, &args, &timing.time_s, error));
    station_stage(station, "checking %s", what.text);
    TRY(verify(station, meeting, point, &args, &found, error));
    timing.wrong_count = found.count;
    pthread_mutex_lock(&meeting->timing_lock);
    enum status status = exchange->on_timing(exchange->context, &timing, error);
    pthread_mutex_unlock(&meeting->timing_lock);
    return status;
}

static enum status allocate(struct station *station, void *context, struct error *error)
{
    struct meeting *meeting = context;
    const struct schedule *schedule = meeting->exchange->schedule;
    struct seat *seat = &meeting->seats[station->index];
    size_t largest = 0;
    for (size_t point = 0; point < schedule->point_count; point++) {
        size_t size = schedule->points[point].size_bytes;
        largest = size > largest ? size : largest;
    }
    size_t size_bytes = largest + sizeof(uint64_t); /* it is wiped in whole words */
    station_stage(station, "allocating");
    TRY(station_allocate(station, MEMORY_DEVICE, sizeof(uint64_t), &seat->tokens, error));
    TRY(station_fill(station, (uint64_t *)seat->tokens, 1, (struct pattern){0, 0}, error));
    enum status status = station_allocate(station, MEMORY_DEVICE, size_bytes, &seat->send, error);
    if (status == STATUS_OK) {
        status = station_allocate(station, MEMORY_DEVICE, size_bytes, &seat->receive, error);
    }
    if (status != STATUS_OK) {
        error_prefix(error, "two buffers of %s are needed", size_show(largest).text);
    }
    return status;
}

static enum status run_schedule(struct station *station, struct meeting *meeting,
                                struct error *error)
{
    const struct exchange *exchange = meeting->exchange;
    struct communicator **communicator = &meeting->seats[station->index].communicator;
    station_stage(station, WAITING_STAGE " for the other ranks to join");
    if (exchange->rendezvous != NULL) {
        TRY(station->device->backend->collective->join(
            station->device, exchange->rendezvous, exchange->first_rank + (int)station->index,
            exchange->schedule->rank_count, communicator, error));
    } else {
        TRY(exchange->join(exchange->context, communicator, error));
    }
    for (size_t point = 0; point < exchange->schedule->point_count; point++) {
        TRY(run_point(station, meeting, point, error));
    }
    station_stage(station, WAITING_STAGE " for the other ranks to leave");
    (*communicator)->destroy(*communicator);
    return STATUS_OK;
}

static enum status take_part(struct station *station, void *context, struct error *error)
{
    struct meeting *meeting = context;
    enum status status = run_schedule(station, meeting, error);
    if (status != STATUS_OK && meeting->station_count > 1) {
        error_prefix(error, "%s", station->target->subject);
        report_end(station->reporter, error->message);
        _exit(EXIT_SUCCESS);
    }
    return status;
}

void exchange_keep_log(void)
{
    const char *level = getenv("NCCL_DEBUG");
    if (level == NULL || strcasecmp(level, "TRACE") != 0) {
        setenv("NCCL_DEBUG", "INFO", 1);
    }
    struct path chosen = nccl_setting("", "NCCL_DEBUG_SUBSYS");
    if (chosen.text[0] == '^' && strcasestr(chosen.text, "INIT") != NULL) {
        setenv("NCCL_DEBUG_SUBSYS", "INIT", 1);
    } else if (chosen.text[0] != '^' && chosen.text[0] != '\0') {
        setenv("NCCL_DEBUG_SUBSYS", path_format("%s,INIT", chosen.text).text, 1);
    }
    setenv("NCCL_DEBUG_FILE", "", 1); /* unset, it would be taken from nccl.conf */
    setvbuf(stdout, NULL, _IOLBF, 0);
}

enum status exchange_run(const struct job *job, struct reporter *reporter,
                         const struct exchange *exchange, struct error *error)
{
    struct team team = team_create(job, reporter);
    struct meeting meeting = {exchange, team.count, 0, PTHREAD_MUTEX_INITIALIZER, {{0}}};
    for (size_t rank = 0; rank < (size_t)exchange->schedule->rank_count; rank++) {
        meeting.total_weight += weight_of(rank);
    }
    team_run_together(&team, allocate, &meeting);
    bool is_whole = true;
    for (size_t index = 0; index < team.count; index++) {
        is_whole &= team_is_working(&team, index);
    }
    if (is_whole) {
        team_run_together(&team, take_part, &meeting);
    }
    return team_finish(&team, error);
}
