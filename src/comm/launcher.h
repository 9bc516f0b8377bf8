/* What mpirun or srun has told this process, read without loading MPI. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct launcher {
    const char *name; /* "mpirun" or "srun"; NULL if there is none */
    int rank;
    int rank_count; /* 1 without a launcher */
};

enum status launcher_detect(struct launcher *launcher, struct error *error);

/* Some launchers hand MPI an open descriptor. If it is `descriptor`, this moves it out of the way.
 */
void launcher_vacate_descriptor(int descriptor);

/* Whether this rank's cores are only Open MPI's default, which is a single core if there are two
 * ranks, and so no wish of the user's or the site's. */
bool launcher_has_bound_unasked(void);

/* Launchers bind a rank to one core or socket, which would starve a test of the whole node. This
 * frees the calling thread, and what it starts, to use all that its control group allows. */
void launcher_unbind(void);
