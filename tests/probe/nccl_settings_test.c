/* The expected values follow NCCL's src/misc/param.cc and src/debug.cc. */
#include "support/testing.h"

#include <stdlib.h>

#include "accept/exchange.h"
#include "comm/placement.h"
#include "probe/nccl_settings.h"

TEST(the_environment_outranks_the_users_file_which_outranks_the_systems)
{
    struct path root = scratch_folder();
    scratch_write(root.text, "etc/nccl.conf", "NCCL_A=system\nNCCL_B=system\nNCCL_C=system\n");
    scratch_write(root.text, "home/.nccl.conf", "NCCL_A=home\nNCCL_B=home\n");
    scratch_write(root.text, "site.conf", "NCCL_C=chosen\n");
    unsetenv("NCCL_CONF_FILE");
    setenv("HOME", "/home", 1);
    setenv("NCCL_A", "environment", 1);
    assert_string_equal(nccl_setting(root.text, "NCCL_A").text, "environment");
    assert_string_equal(nccl_setting(root.text, "NCCL_B").text, "home");
    assert_string_equal(nccl_setting(root.text, "NCCL_C").text, "system");
    assert_string_equal(nccl_setting(root.text, "NCCL_").text, "");
    setenv("NCCL_CONF_FILE", "/site.conf", 1);
    assert_string_equal(nccl_setting(root.text, "NCCL_B").text, "system");
    assert_string_equal(nccl_setting(root.text, "NCCL_C").text, "chosen");
}

TEST(a_file_sets_only_what_nccl_takes_from_it)
{
    struct path root = scratch_folder();
    scratch_write(root.text, "etc/nccl.conf",
                  "NCCL_A==mlx5_0\r\nNCCL_A=again\n#NCCL_B=1\nNCCL_C = 1\nexport NCCL_D=1\n");
    struct strings settings = {0};
    nccl_settings_list_files(root.text, &settings);
    assert_int_equal(settings.count, 1);
    assert_string_equal(settings.items[0], "NCCL_A==mlx5_0");
    strings_destroy(&settings);
}

TEST(no_file_can_keep_the_connections_out_of_a_checks_log)
{
    static const char *const cases[][2] = {{"NCCL_DEBUG_SUBSYS=GRAPH\n", "GRAPH,INIT"},
                                           {"NCCL_DEBUG_SUBSYS=^init,COLL\n", "INIT"},
                                           {"NCCL_DEBUG_SUBSYS=^COLL\n", "^COLL"},
                                           {"NCCL_DEBUG_FILE=/var/log/nccl.%h\n", NULL}};
    struct path folder = scratch_folder();
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        setenv("NCCL_CONF_FILE", scratch_write(folder.text, "nccl.conf", cases[index][0]).text, 1);
        unsetenv("NCCL_DEBUG_SUBSYS");
        unsetenv("NCCL_DEBUG_FILE");
        exchange_keep_log();
        assert_string_equal(nccl_setting("", "NCCL_DEBUG_FILE").text, "");
        if (cases[index][1] != NULL) {
            assert_string_equal(nccl_setting("", "NCCL_DEBUG_SUBSYS").text, cases[index][1]);
        }
    }
}

TEST(an_adapter_may_be_named_with_its_rail_and_plane)
{
    assert_true(placement_allows_port("=mlx5_0:1:0:1,mlx5_1:1:1:1", "mlx5_1:1"));
    assert_false(placement_allows_port("=mlx5_0:1:0:1", "mlx5_0:2"));
    assert_true(placement_allows_port("mlx5_0::3", "mlx5_0:2"));
    assert_false(placement_allows_port("^mlx5_0:", "mlx5_0:1"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_environment_outranks_the_users_file_which_outranks_the_systems),
        cmocka_unit_test(a_file_sets_only_what_nccl_takes_from_it),
        cmocka_unit_test(no_file_can_keep_the_connections_out_of_a_checks_log),
        cmocka_unit_test(an_adapter_may_be_named_with_its_rail_and_plane),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
