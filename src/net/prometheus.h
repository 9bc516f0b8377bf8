/* Looking things up in a page of Prometheus's text format. */
#pragma once

#include <stddef.h>

#include "base/text.h"

/* Of a metric's series. */
struct prometheus_total {
    double sum; /* NaN if the page has none */
    size_t count;
};

struct prometheus_label {
    const char *name; /* NULL ends a list */
    const char *value;
};

/* Leaves out each series that gives a label of `only` another value. `only` may be NULL. */
struct prometheus_total prometheus_add_up(const char *page, const char *name,
                                          const struct prometheus_label *only);

/* Appends a label's value in the metric's first series, as it is written. False if it has none. */
bool prometheus_find_label(const char *page, const char *name, const char *label,
                           struct text *value);
