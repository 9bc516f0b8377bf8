#include "device/timeline.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"

enum {
    STEP_START,
    STEP_END,
    FIRST_SPAN_EVENT,

    /* Room and events are made for these before the first step, so that few steps make more. */
    READY_SPANS = 1 << 13,
};

static size_t start_event_of(size_t span)
{
    return FIRST_SPAN_EVENT + 2 * span;
}

static size_t end_event_of(size_t span)
{
    return start_event_of(span) + 1;
}

static enum status make_events(struct timeline *timeline, size_t count, struct error *error)
{
    while (timeline->event_count < count) {
        struct event *event = NULL;
        TRY(timeline->runtime.event_create(timeline->device, &event, error));
        APPEND(timeline->events, timeline->event_count, event);
    }
    return STATUS_OK;
}

/* Clearing it takes the page faults now. */
static void make_room(struct timeline *timeline, size_t span_count)
{
    size_t earlier = timeline->span_capacity;
    if (span_count > earlier) {
        timeline->span_capacity = span_count > 2 * earlier ? span_count : 2 * earlier;
        timeline->spans =
            memory_resize(timeline->spans, timeline->span_capacity, sizeof *timeline->spans);
        memset(timeline->spans + earlier, 0,
               (timeline->span_capacity - earlier) * sizeof *timeline->spans);
    }
}

/* Keeps the first failure. */
static void mark(struct timeline *timeline, struct stream *stream, size_t event)
{
    if (timeline->status == STATUS_OK) {
        timeline->status = make_events(timeline, event + 1, &timeline->error);
    }
    if (timeline->status == STATUS_OK) {
        timeline->status =
            timeline->runtime.event_record(stream, timeline->events[event], &timeline->error);
    }
}

static void push_range(const struct timeline *timeline, const char *name)
{
    if (timeline->runtime.range_push != NULL) {
        timeline->runtime.range_push(name);
    }
}

static void pop_range(const struct timeline *timeline)
{
    if (timeline->runtime.range_pop != NULL) {
        timeline->runtime.range_pop();
    }
}

/* NULL if the stream's work is not being timed. */
static struct timeline_lane *lane_of(struct stream *stream)
{
    struct timeline *timeline = stream->device->timeline;
    if (timeline == NULL || timeline->is_capturing) {
        return NULL;
    }
    for (size_t index = 0; index < TIMELINE_MOST_LANES; index++) {
        struct timeline_lane *lane = &timeline->lanes[index];
        if (lane->stream == stream || lane->stream == NULL) {
            lane->stream = stream;
            return lane;
        }
    }
    return NULL;
}

void timeline_begin(struct stream *stream, struct activity activity)
{
    struct timeline *timeline = stream->device->timeline;
    struct timeline_lane *lane = lane_of(stream);
    if (lane == NULL || lane->depth++ > 0) {
        return;
    }
    struct timeline_span span = {.activity = activity,
                                 .lane = (size_t)(lane - timeline->lanes),
                                 .host_start_s = clock_now_s() - timeline->started_s};
    if (span.lane == 0 && activity.kind != ACTIVITY_COMMUNICATION) {
        span.awaits_data = activity.kind == ACTIVITY_FEED || !timeline->has_operation;
        timeline->has_operation = true;
    }
    lane->open_span = timeline->span_count++;
    make_room(timeline, timeline->span_count);
    timeline->spans[lane->open_span] = span;
    push_range(timeline, activity.name);
    mark(timeline, stream, start_event_of(lane->open_span));
}

void timeline_end(struct stream *stream)
{
    struct timeline *timeline = stream->device->timeline;
    struct timeline_lane *lane = lane_of(stream);
    if (lane == NULL || --lane->depth > 0) {
        return;
    }
    mark(timeline, stream, end_event_of(lane->open_span));
    pop_range(timeline);
    timeline->spans[lane->open_span].host_end_s = clock_now_s() - timeline->started_s;
}

void timeline_begin_on_host(struct device *device, struct activity activity)
{
    if (device != NULL && device->timeline != NULL) {
        timeline_begin(device->timeline->lanes[0].stream, activity);
    }
}

void timeline_end_on_host(struct device *device)
{
    if (device != NULL && device->timeline != NULL) {
        timeline_end(device->timeline->lanes[0].stream);
    }
}

void timeline_enter_section(struct device *device, const char *name)
{
    struct timeline *timeline = device->timeline;
    if (timeline == NULL) {
        return;
    }
    if (timeline->is_in_section) {
        struct timeline_section *last = &timeline->sections[timeline->section_count - 1];
        last->span_count = timeline->span_count - last->first_span;
        pop_range(timeline);
    }
    timeline->is_in_section = name != NULL;
    if (name != NULL) {
        struct timeline_section section = {.first_span = timeline->span_count};
        snprintf(section.name, sizeof section.name, "%s", name);
        APPEND(timeline->sections, timeline->section_count, section);
        push_range(timeline, name);
    }
}

/* An event inside a graph has no time, so nothing is marked while one is captured. */
static enum status begin_graph(struct stream *stream, struct error *error)
{
    struct timeline *timeline = stream->device->timeline;
    TRY(timeline->runtime.graph_begin(stream, error));
    timeline->is_capturing = true;
    return STATUS_OK;
}

static enum status end_graph(struct stream *stream, struct graph **graph, struct error *error)
{
    struct timeline *timeline = stream->device->timeline;
    timeline->is_capturing = false;
    return timeline->runtime.graph_end(stream, graph, error);
}

static enum status launch_graph(struct stream *stream, struct graph *graph, struct error *error)
{
    timeline_begin(stream, (struct activity){.name = "graph"});
    enum status status = stream->device->timeline->runtime.graph_launch(stream, graph, error);
    timeline_end(stream);
    return status;
}

enum status timeline_start(struct timeline *timeline, struct stream *stream, const char *name,
                           struct error *error)
{
    struct device *device = stream->device;
    free(timeline->sections);
    *timeline = (struct timeline){.spans = timeline->spans,
                                  .span_capacity = timeline->span_capacity,
                                  .device = device,
                                  .runtime = device->runtime,
                                  .lanes[0].stream = stream,
                                  .events = timeline->events,
                                  .event_count = timeline->event_count};
    make_room(timeline, READY_SPANS);
    TRY(make_events(timeline, start_event_of(READY_SPANS), error));
    TRY(device->runtime.synchronize(stream, error));
    if (device->runtime.graph_begin != NULL) {
        device->runtime.graph_begin = begin_graph;
        device->runtime.graph_end = end_graph;
        device->runtime.graph_launch = launch_graph;
    }
    device->timeline = timeline;
    push_range(timeline, name);
    timeline->started_s = clock_now_s();
    mark(timeline, stream, STEP_START);
    return STATUS_OK;
}

static enum status between(const struct timeline *timeline, size_t start, size_t end,
                           double *seconds, struct error *error)
{
    return timeline->runtime.event_elapsed(timeline->events[start], timeline->events[end], seconds,
                                           error);
}

/* From each event to the next, since a GPU gives a time to only seven digits. */
static enum status read_lane(struct timeline *timeline, size_t lane, struct error *error)
{
    size_t previous = STEP_START;
    double now_s = 0;
    for (size_t index = 0; index < timeline->span_count; index++) {
        struct timeline_span *span = &timeline->spans[index];
        if (span->lane == lane) {
            size_t start = start_event_of(index);
            TRY(between(timeline, previous, start, &span->gap_s, error));
            previous = end_event_of(index);
            TRY(between(timeline, start, previous, &span->duration_s, error));
            span->start_s = now_s + span->gap_s;
            now_s = span->start_s + span->duration_s;
        }
    }
    return lane == 0 ? between(timeline, previous, STEP_END, &timeline->last_gap_s, error)
                     : STATUS_OK;
}

enum status timeline_stop(struct timeline *timeline, struct error *error)
{
    struct device *device = timeline->device;
    mark(timeline, timeline->lanes[0].stream, STEP_END);
    timeline_enter_section(device, NULL);
    pop_range(timeline);
    device->timeline = NULL;
    device->runtime = timeline->runtime;
    if (timeline->status != STATUS_OK) {
        return FAIL(error, timeline->status, "%s", timeline->error.message);
    }
    for (size_t lane = 0; lane < TIMELINE_MOST_LANES; lane++) {
        TRY(read_lane(timeline, lane, error));
    }
    return STATUS_OK;
}

void timeline_destroy(struct timeline *timeline)
{
    for (size_t index = 0; index < timeline->event_count; index++) {
        timeline->runtime.event_destroy(timeline->events[index]);
    }
    free(timeline->events);
    free(timeline->spans);
    free(timeline->sections);
    *timeline = (struct timeline){0};
}
