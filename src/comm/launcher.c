#include "comm/launcher.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/number.h"

/* mpirun comes first, since it may itself run inside a Slurm step. A batch script has SLURM_PROCID
 * too, and only a step has the count below. */
static const struct convention {
    const char *name;
    const char *rank;
    const char *rank_count;
    const char *mark; /* set by this launcher alone */
} conventions[] = {
    {"mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_SIZE"},
    {"mpirun", "PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS"}, /* MPICH; srun can set the first two */
    {"srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_NUM_TASKS"},
};

static enum status read_convention(const struct convention *convention, struct launcher *launcher,
                                   struct error *error)
{
    uint64_t rank = 0;
    uint64_t count = 0;
    if (!number_parse_unsigned(getenv(convention->rank), &rank) ||
        !number_parse_unsigned(getenv(convention->rank_count), &count) || rank >= count ||
        count > INT_MAX) {
        return FAIL(error, STATUS_BAD_INPUT, "%s and %s do not name a rank; unset them",
                    convention->rank, convention->rank_count);
    }
    *launcher = (struct launcher){convention->name, (int)rank, (int)count};
    return STATUS_OK;
}

enum status launcher_detect(struct launcher *launcher, struct error *error)
{
    for (size_t index = 0; index < COUNT_OF(conventions); index++) {
        const struct convention *convention = &conventions[index];
        if (getenv(convention->rank) != NULL && getenv(convention->rank_count) != NULL &&
            getenv(convention->mark) != NULL) {
            return read_convention(convention, launcher, error);
        }
    }
    *launcher = (struct launcher){.rank_count = 1};
    return STATUS_OK;
}

void launcher_vacate_descriptor(int descriptor)
{
    const char *given = getenv("PMI_FD");
    uint64_t number = 0;
    if (given == NULL || !number_parse_unsigned(given, &number) || number != (uint64_t)descriptor) {
        return;
    }
    int moved = fcntl(descriptor, F_DUPFD, descriptor + 1);
    if (moved >= 0) {
        close(descriptor);
        setenv("PMI_FD", number_show_exactly(moved).text, 1);
    }
}

bool launcher_has_bound_unasked(void)
{
    static const char *const wishes[] = {
        "OMPI_MCA_hwloc_base_binding_policy",
        "OMPI_MCA_hwloc_base_cpu_list",
        "OMPI_MCA_hwloc_base_cpu_set",
        "OMPI_MCA_rmaps_base_mapping_policy",
        "OMPI_MCA_rmaps_base_cpus_per_proc",
        "OMPI_MCA_rmaps_base_cpus_per_rank",
        "OMPI_MCA_orte_rankfile",
        "OMPI_MCA_rmaps_rank_file_path",
    };
    for (size_t index = 0; index < COUNT_OF(wishes); index++) {
        if (getenv(wishes[index]) != NULL) {
            return false;
        }
    }
    return getenv("OMPI_MCA_orte_bound_at_launch") != NULL;
}

void launcher_unbind(void)
{
    cpu_set_t all;
    CPU_ZERO(&all);
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        CPU_SET(cpu, &all);
    }
    sched_setaffinity(0, sizeof all, &all);
}
