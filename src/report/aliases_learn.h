/* Finding the host names, serial numbers and versions that aliases must be taught. */
#pragma once

#include "report/aliases.h"
#include "result/record.h"

/* From a record's subjects and inventory. Its hosts are taught in their natural order, so that
 * their aliases sort as they do. */
void aliases_learn_record(struct aliases *aliases, const struct record *record);

/* From any text, by how tools label them: a shell's prompt, a URL, NCCL's and syslog's prefixes,
 * "hostname:", "Serial Number:". Call it after the records have been learnt. */
void aliases_learn_text(struct aliases *aliases, const char *text);
