/* The server's own metrics during a replay: scraped each second, without holding anything up. */
#pragma once

#include "net/http_streams.h"
#include "trace/replay/target.h"

#define MONITOR_FILE "tables/server.csv"

struct monitor;

/* Takes the reading that counters are measured from. */
struct monitor *monitor_create(const struct target *target, const char *folder);
void monitor_destroy(struct monitor *monitor);

/* Starts a scrape if one is due and none is open, and writes the rows of those that have ended. */
enum status monitor_poll(struct monitor *monitor, struct http_streams *streams, double now_s,
                         struct error *error);

/* Takes and writes a last reading, once the streams are gone. */
enum status monitor_finish(struct monitor *monitor, double now_s, struct error *error);

/* How much each counter has risen, and the peak of each other gauge. */
struct gauges monitor_totals(const struct monitor *monitor);

/* Adds the table and the `server.*` measurements. */
void monitor_measure(const struct monitor *monitor, struct record *record);
