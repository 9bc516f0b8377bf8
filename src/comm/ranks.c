#include "comm/ranks.h"

#include "base/module.h"
#include "comm/solo.h"

#define HOW_TO_REBUILD "for another MPI, run share/assay/build-mpi-module in assay's prefix"

enum status ranks_start(const struct launcher *launcher, struct ranks *ranks, struct error *error)
{
    *ranks = (struct ranks){.ops = &solo_rank_ops};
    if (launcher->rank_count > 1) {
        ranks_entry *entry = NULL;
        if (module_load("mpi", RANKS_ENTRY_SYMBOL, "the site's mpicc", &entry, error) !=
            STATUS_OK) {
            struct error cause = *error;
            return FAIL(error, STATUS_MISSING, "%s; " HOW_TO_REBUILD, cause.message);
        }
        ranks->ops = entry();
    }
    if (ranks->ops->version != RANKS_VERSION) {
        return FAIL(error, STATUS_MISSING,
                    "libassay-mpi.so is of another version; reinstall assay");
    }
    TRY(ranks->ops->start(ranks, error));
    if (ranks->rank != launcher->rank || ranks->count != launcher->rank_count) {
        return FAIL(error, STATUS_MISSING,
                    "%s started %d ranks, and MPI (%s) sees %d; use that MPI's own mpirun, or "
                    "srun --mpi=pmix; " HOW_TO_REBUILD,
                    launcher->name, launcher->rank_count, ranks->library, ranks->count);
    }
    return STATUS_OK;
}
