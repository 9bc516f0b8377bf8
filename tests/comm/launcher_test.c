#include "support/testing.h"

#include <stdlib.h>

#include "comm/launcher.h"

static int clear_variables(void **state __attribute__((unused)))
{
    return clearenv();
}

static void assert_detected(const char *name, int rank, int rank_count)
{
    struct launcher launcher;
    struct error error;
    assert_ok(launcher_detect(&launcher, &error));
    assert_true(string_equal(launcher.name, name));
    assert_int_equal(launcher.rank, rank);
    assert_int_equal(launcher.rank_count, rank_count);
}

TEST(a_batch_script_is_no_launch_and_a_step_is)
{
    setenv("SLURM_PROCID", "3", 1);
    setenv("SLURM_NTASKS", "16", 1);
    assert_detected(NULL, 0, 1);
    setenv("SLURM_STEP_NUM_TASKS", "4", 1);
    assert_detected("srun", 3, 4);
}

TEST(mpirun_counts_even_where_its_daemons_are_a_step)
{
    setenv("SLURM_PROCID", "1", 1);
    setenv("SLURM_STEP_NUM_TASKS", "2", 1);
    setenv("OMPI_COMM_WORLD_RANK", "9", 1);
    setenv("OMPI_COMM_WORLD_SIZE", "16", 1);
    assert_detected("mpirun", 9, 16);
}

TEST(a_rank_beyond_the_count_is_refused)
{
    struct launcher launcher;
    struct error error;
    setenv("OMPI_COMM_WORLD_RANK", "2", 1);
    setenv("OMPI_COMM_WORLD_SIZE", "2", 1);
    assert_refused(launcher_detect(&launcher, &error), "OMPI_COMM_WORLD_RANK");
}

TEST(only_a_binding_that_nobody_asked_for_may_be_lifted)
{
    assert_false(launcher_has_bound_unasked());
    setenv("OMPI_MCA_orte_bound_at_launch", "1", 1);
    assert_true(launcher_has_bound_unasked());
    setenv("OMPI_MCA_hwloc_base_binding_policy", "core", 1);
    assert_false(launcher_has_bound_unasked());
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_batch_script_is_no_launch_and_a_step_is, clear_variables),
        cmocka_unit_test_setup(mpirun_counts_even_where_its_daemons_are_a_step, clear_variables),
        cmocka_unit_test_setup(a_rank_beyond_the_count_is_refused, clear_variables),
        cmocka_unit_test_setup(only_a_binding_that_nobody_asked_for_may_be_lifted, clear_variables),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
