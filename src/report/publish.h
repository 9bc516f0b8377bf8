/* Writing a judged record into its run folder. */
#pragma once

#include "result/record.h"

/* Writes result.json, report.md, report.html and measurements.csv, and last SHA256SUMS over all
 * that the folder holds. */
enum status publish(const struct record *record, const char *folder, struct error *error);

/* For a run that goes on in its folder: removes those files, its journal and what was half written.
 * Otherwise, if it were killed, the folder would show the result of the run before. */
void publish_withdraw(const char *folder);

/* Whether a file, named relative to its run folder, is one of those. */
bool is_published_file(const char *path);
