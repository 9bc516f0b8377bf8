/* A user's file of sentences, one a line. Lines end where they do in a parallel corpus
 * (tasks/fairseq/line_reader.h), so a stray CR is a space. */
#pragma once

#include "result/record.h"

/* Adds every line, empty ones too, without its line end, and lists the file among the record's
 * inputs. The path "-" is standard input. A file with no line is refused. */
enum status lines_read(const char *path, struct strings *lines, struct record *record,
                       struct error *error);
