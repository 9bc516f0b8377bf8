/* The inference family's sampling, which inference.c puts in its table. */
#pragma once

#include "device/cpu/kernels/row.h"

#define sample_rows VARIANT(sample_rows)
enum status sample_rows(struct stream *stream, const struct sample_args *args, struct error *error);
