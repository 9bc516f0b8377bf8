/* The processor and memory that this process may really use: within its affinity mask, its control
 * group's limits and OMP_NUM_THREADS. */
#pragma once

#include "device/runtime_ops.h"

/* Describes one of `shares` equal parts. Each has at least one thread. */
void processor_describe(int shares, struct device_facts *facts);

/* Amends that for one of `shares` processes, which has been moved to cores of its own since it
 * started. It gets `thread_count` threads, unless OMP_NUM_THREADS or the quota says otherwise. */
void processor_settle(int shares, int thread_count, struct device_facts *facts);

size_t processor_free_memory_bytes(void);

/* Whether int8 products are exact here. Without VNNI, x86 sums pairs in 16 bits, which saturate. */
bool processor_has_exact_int8(void);
