/* Bundles: runs packed for hand-over as one .tar.gz.
 *
 * Below its one top folder a bundle is a merged run folder (runs/NAME/..., a report over all of
 * them, SHA256SUMS) with the delivery package and a manifest.json beside. Unpacked, it can be
 * given to any command that takes a run. */
#pragma once

#include "base/digest.h"
#include "report/combine.h"
#include "report/manifest.h"

struct bundle_request {
    const char *path;
    bool redacts; /* see redact.h */
};

/* Fills `record`, which so far holds only its command, with the merged result, and appends the
 * status of the hand-over to `summary`. An existing file and a run that differs from its checksums
 * are refused. */
enum status bundle_write(struct run_set *set, const struct bundle_request *request,
                         struct record *record, struct text *summary, struct error *error);

/* Where the key to a redacted bundle's aliases goes: "out/rack3.key.json" for "out/rack3.tar.gz".
 */
struct path bundle_key_path(const char *path);
