/* Seconds, as libevent takes them. */
#pragma once

#include <math.h>
#include <sys/time.h>

static inline struct timeval timeval_of(double seconds)
{
    return (struct timeval){(time_t)seconds, (suseconds_t)(1e6 * (seconds - floor(seconds)))};
}
