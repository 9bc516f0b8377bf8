#include "support/testing.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "probe/host.h"
#include "probe/network.h"

/* Releases the description. */
static struct path line_of(json_object *description)
{
    struct path line = path_format("%s", json_to_line(description));
    json_object_put(description);
    return line;
}

TEST(a_host_name_is_safe_as_a_subject_and_a_file_name)
{
    struct path root = scratch_folder();
    scratch_write(root.text, "proc/sys/kernel/hostname", "gpu-07.rack3\n");
    assert_string_equal(host_name(root.text).text, "gpu-07.rack3");
    scratch_write(root.text, "proc/sys/kernel/hostname", "../a b+c\n");
    assert_string_equal(host_name(root.text).text, "_._a_b_c");
}

TEST(what_cannot_be_read_is_left_out_and_never_zero)
{
    struct path root = scratch_folder();
    assert_string_equal(line_of(host_describe_system(root.text)).text, "{}");
    assert_string_equal(line_of(host_describe_cpu(root.text)).text, "{}");
    assert_null(strstr(line_of(host_describe_platform(root.text)).text, "iommu"));
    assert_true(isnan(host_memory_gib(root.text)));
    assert_true(isnan(host_memory_errors(root.text, "ue_count")));
}

TEST(keys_are_matched_whole_and_values_lose_their_quotes)
{
    struct path root = scratch_folder();
    scratch_write(root.text, "a",
                  "NAME=x\nPRETTY_NAME=\"Debian 12\"\nmodel\t: 143\nmodel name\t: Xeon");
    assert_string_equal(sysfs_read_key(root.text, "a", "PRETTY_NAME").text, "Debian 12");
    assert_string_equal(sysfs_read_key(root.text, "a", "model name").text, "Xeon");
    assert_string_equal(sysfs_read_key(root.text, "a", "PRETTY").text, "");
}

TEST(sockets_cores_and_threads_are_counted_apart)
{
    struct path root = scratch_folder();
    for (int cpu = 0; cpu < 12; cpu++) {
        struct path folder =
            path_format("%s/sys/devices/system/cpu/cpu%d/topology", root.text, cpu);
        scratch_write(folder.text, "thread_siblings_list",
                      path_format("%d,%d\n", cpu % 6, cpu % 6 + 6).text);
        scratch_write(folder.text, "physical_package_id", cpu % 6 < 3 ? "0\n" : "1\n");
    }
    scratch_write(root.text, "sys/devices/system/cpu/cpu12/online", "0\n");
    scratch_write(root.text, "sys/devices/system/cpu/cpufreq/boost", "1\n");
    assert_string_equal(line_of(host_describe_cpu(root.text)).text,
                        "{\"sockets\":2,\"cores\":6,\"threads\":12}");
}

TEST(memory_is_given_in_gib_for_the_host_and_each_numa_node)
{
    struct path root = scratch_folder();
    scratch_write(root.text, "proc/meminfo", "MemTotal:       2147483648 kB\n");
    scratch_write(root.text, "sys/devices/system/node/online", "1\n");
    scratch_write(root.text, "sys/devices/system/node/node1/cpulist", "48-95\n");
    scratch_write(root.text, "sys/devices/system/node/node1/meminfo",
                  "Node 1 MemTotal:       1572864 kB\n");
    assert_near(host_memory_gib(root.text), 2048, 0);
    assert_string_equal(line_of(host_describe_numa(root.text)).text,
                        "[{\"node\":1,\"cpus\":\"48-95\",\"memory_gib\":1.5}]");
}

TEST(memory_errors_are_summed_over_the_controllers)
{
    struct path root = scratch_folder();
    scratch_write(root.text, "sys/devices/system/edac/mc/mc0/ce_count", "3\n");
    scratch_write(root.text, "sys/devices/system/edac/mc/mc1/ce_count", "4\n");
    scratch_write(root.text, "sys/devices/system/edac/mc/uevent", "");
    assert_near(host_memory_errors(root.text, "ce_count"), 7, 0);
}

TEST(the_platform_shows_iommu_modules_and_services)
{
    struct path root = scratch_folder();
    scratch_write(root.text, "sys/kernel/iommu_groups/0/type", "identity\n");
    scratch_write(root.text, "sys/module/nvidia_peermem/version", "580.1\n");
    scratch_write(root.text, "proc/812/comm", "nv-fabricmanage\n");
    struct path platform = line_of(host_describe_platform(root.text));
    assert_contains(platform.text, "\"iommu\":\"passthrough\"");
    assert_contains(platform.text, "\"nvidia_peermem\":\"580.1\"");
    assert_contains(platform.text, "\"gdrdrv\":\"not loaded\"");
    assert_contains(platform.text, "\"fabric_manager\":\"running\"");
    assert_contains(platform.text, "\"persistence_daemon\":\"not seen\"");
    scratch_write(root.text, "sys/kernel/iommu_groups/1/type", "DMA-FQ\n");
    assert_contains(line_of(host_describe_platform(root.text)).text, "\"iommu\":\"translating\"");
}

TEST(nccl_settings_come_from_its_file_then_the_environment_and_hold_no_secret)
{
    struct path root = scratch_folder();
    scratch_write(root.text, "etc/nccl.conf", "NCCL_ALGO=Tree\n#NCCL_OFF=1\nNCCL_OFF = 1\n");
    scratch_write(root.text, "site.conf", "NCCL_ALGO=Tree\nNCCL_MADE_UP=3\n");
    setenv("NCCL_CONF_FILE", "/site.conf", 1);
    scratch_write(root.text, "usr/lib64/libnccl-net.so", "");
    setenv("NCCL_ALGO", "Ring", 1);
    setenv("NCCL_PLUGIN_TOKEN", "made-up", 1);
    struct path nccl = line_of(host_describe_nccl(root.text));
    assert_contains(nccl.text, "\"plugins\":[\"/usr/lib64/libnccl-net.so\"]");
    assert_contains(nccl.text, "\"NCCL_ALGO\":\"Ring\",\"NCCL_MADE_UP\":\"3\"");
    assert_null(strstr(nccl.text, "NCCL_OFF"));
    assert_null(strstr(nccl.text, "TOKEN"));
}

TEST(a_port_that_is_down_has_no_rate_though_it_shows_one)
{
    struct path root = scratch_folder();
    scratch_write(root.text, "sys/class/infiniband/mlx5_10/ports/1/state", "1: DOWN\n");
    scratch_write(root.text, "sys/class/infiniband/mlx5_10/ports/1/rate", "10 Gb/sec (4X SDR)\n");
    scratch_write(root.text, "sys/class/infiniband/mlx5_2/ports/1/state", "4: ACTIVE\n");
    scratch_write(root.text, "sys/class/infiniband/mlx5_2/ports/1/rate", "400 Gb/sec (4X NDR)\n");
    struct rdma_ports ports = rdma_list_ports(root.text);
    assert_int_equal(ports.count, 2);
    assert_string_equal(ports.items[0].name, "mlx5_2:1");
    assert_near(ports.items[0].rate_gbps, 400, 0);
    assert_false(ports.items[1].is_active);
    assert_true(isnan(ports.items[1].rate_gbps));
    free(ports.items);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_host_name_is_safe_as_a_subject_and_a_file_name),
        cmocka_unit_test(what_cannot_be_read_is_left_out_and_never_zero),
        cmocka_unit_test(keys_are_matched_whole_and_values_lose_their_quotes),
        cmocka_unit_test(sockets_cores_and_threads_are_counted_apart),
        cmocka_unit_test(memory_is_given_in_gib_for_the_host_and_each_numa_node),
        cmocka_unit_test(memory_errors_are_summed_over_the_controllers),
        cmocka_unit_test(the_platform_shows_iommu_modules_and_services),
        cmocka_unit_test(nccl_settings_come_from_its_file_then_the_environment_and_hold_no_secret),
        cmocka_unit_test(a_port_that_is_down_has_no_rate_though_it_shows_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
