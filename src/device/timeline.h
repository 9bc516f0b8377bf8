/* What a device did in one step, and when: a pair of the device's own events round each activity,
 * and a range for the vendor's profiler.
 *
 * The gap before an activity is read from the events on either side of it, like the activity
 * itself. So a stream's activities and gaps can be held against another clock's time for the step.
 * Where the device keeps up with the host, an activity's time includes its launch. */
#pragma once

#include "device/backend.h"

enum activity_kind {
    ACTIVITY_OPERATION,
    ACTIVITY_FEED, /* an operation that brings a batch: the gap before it was a wait for data */
    ACTIVITY_COMMUNICATION,
};

struct activity {
    const char *name; /* a literal, which needs no escaping in JSON */
    enum activity_kind kind;
    double flops;    /* of products; 0 if there are none */
    double bytes;    /* the least that must be read and written */
    size_t shape[3]; /* 0 for a dimension that it lacks */
};

/* For whoever puts work on a stream. They do nothing unless the device has a timeline, and an
 * activity within another counts as part of that one. A failure surfaces in timeline_stop. */
void timeline_begin(struct stream *stream, struct activity activity);
void timeline_end(struct stream *stream);

/* The same, on the main stream, round something that holds the host up. Only the time for which the
 * device then had nothing to do is counted. The device may be NULL. */
void timeline_begin_on_host(struct device *device, struct activity activity);
void timeline_end_on_host(struct device *device);

/* Names what follows, such as "block 3 forward", until the next call. NULL ends the section. */
void timeline_enter_section(struct device *device, const char *name);

/* The rest is for whoever takes the steps. */

enum {
    TIMELINE_MOST_LANES = 8,
};

/* Times are from the start of the step. */
struct timeline_span {
    struct activity activity;
    size_t lane;      /* 0 for the main stream */
    double gap_s;     /* since the end of the lane's previous span, or the start of the step */
    bool awaits_data; /* in that gap: the step's first operation is next, or a feed */
    double start_s;
    double duration_s;
    double host_start_s; /* when the host put it on the stream */
    double host_end_s;
};

struct timeline_section {
    char name[32];
    size_t first_span;
    size_t span_count;
};

struct timeline_lane {
    struct stream *stream;
    size_t depth;
    size_t open_span;
};

/* Start it as `{0}`. It serves any number of steps on one device. */
struct timeline {
    /* Of the last step, once it is stopped. */
    struct timeline_span *spans;
    size_t span_count;
    struct timeline_section *sections;
    size_t section_count;
    double started_s;  /* on the host's clock */
    double last_gap_s; /* from the main stream's last span to the end of the step */

    /* Its own. */
    struct device *device;
    struct runtime_ops runtime; /* the device's, before its graphs were intercepted */
    struct timeline_lane lanes[TIMELINE_MOST_LANES];
    struct event **events; /* the step's start and end, and then each span's */
    size_t event_count;
    size_t span_capacity;
    bool has_operation;
    bool is_in_section;
    bool is_capturing;
    enum status status;
    struct error error;
};

/* Waits for the stream, which is the main one, and becomes its device's timeline. A graph that is
 * launched meanwhile is one activity. */
enum status timeline_start(struct timeline *timeline, struct stream *stream, const char *name,
                           struct error *error);

/* Leaves the device as it was, waits for the step, and reads its times. */
enum status timeline_stop(struct timeline *timeline, struct error *error);

void timeline_destroy(struct timeline *timeline);
