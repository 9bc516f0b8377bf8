/* A replay's figures under the keys of `vllm bench serve --save-result`, for what reads those. */
#pragma once

#include "trace/replay/completion.h"
#include "trace/service.h"

#define EXPORT_FILE "vllm_bench.json"

struct export;

/* A detailed one has an entry for each request too, as with that tool's --save-detailed. */
struct export *export_create(size_t request_count, bool is_detailed);
void export_destroy(struct export *export);

/* `request` is its index in the trace. */
void export_add(struct export *export, size_t request, const struct outcome *outcome,
                const struct completion *completion);

enum status export_write(const struct export *export, const struct target *target,
                         const struct paired_trace *trace, const struct service *service,
                         const char *folder, struct error *error);
