/* Placement on whole nodes. made_up_hwloc.xml has two sockets of two cores, whose threads are N and
 * N + 4. Each socket has a switch with two GPUs and two adapters, and mlx5_2 is down. */
#include "support/testing.h"

#include <stdio.h>
#include <stdlib.h>

#include "comm/placement.h"
#include "text/python_text.h"

#define MADE_UP TEST_DATA "/made_up_hwloc.xml"
#define CAPTURES SHARED_DATA "/acceptance/topology"

enum {
    MOST_RANKS = 16,
};

static const char *const made_up_gpus[] = {"0000:11:00.0", "0000:11:01.0", "0000:91:00.0",
                                           "0000:91:01.0", NULL};

struct node {
    struct topology topology;
    const char *const *gpus; /* NULL-terminated; an empty one for a rank on CPUs */
    size_t first_cpu;        /* the launcher allows these to every rank */
    size_t cpu_count;
    const char *adapter_choice;
    struct place places[MOST_RANKS];
};

/* Asserts one column of the table, joined by spaces. */
static void assert_column(struct node *node, const char *key, const char *expected)
{
    size_t count = 0;
    for (; node->gpus[count] != NULL; count++) {
        struct place *place = &node->places[count];
        *place = (struct place){0};
        snprintf(place->gpu_address, sizeof place->gpu_address, "%s", node->gpus[count]);
        for (size_t cpu = 0; cpu < node->cpu_count; cpu++) {
            CPU_SET(node->first_cpu + cpu, &place->cpus);
        }
    }
    placement_plan(&node->topology, node->adapter_choice, node->places, count);
    struct text column = {0};
    for (size_t index = 0; index < count; index++) {
        json_object *row = json_object_new_object();
        place_describe(&node->places[index], row);
        text_separate(&column, " ");
        text_append(&column, json_get(row, key) != NULL ? json_get_string(row, key) : "none");
        json_object_put(row);
    }
    assert_string_equal(text_string(&column), expected);
    text_destroy(&column);
}

static struct node made_up_node(void)
{
    struct error error;
    struct node node = {.gpus = made_up_gpus, .cpu_count = 8};
    assert_ok(topology_read(MADE_UP, &node.topology, &error));
    return node;
}

static void require_captures(void)
{
    if (!file_exists(CAPTURES)) {
        puts("SKIPPED: the captures in ../shared/data are not here");
        skip();
    }
}

TEST(each_gpu_gets_whole_cores_and_a_live_adapter_of_its_own_socket)
{
    struct node node = made_up_node();
    assert_column(&node, "cpus", "0,4 1,5 2,6 3,7");
    assert_column(&node, "numa_nodes", "0 0 1 1");
    assert_column(&node, "nic", "mlx5_0 mlx5_1 mlx5_3 mlx5_3");
    node.adapter_choice = "^mlx5_0,mlx5_3";
    assert_column(&node, "nic", "mlx5_1 mlx5_1 mlx5_1 mlx5_1");
    node.adapter_choice = "^mlx5";
    assert_column(&node, "nic", "eth0 eth0 eth0 eth0");
    topology_destroy(&node.topology);
}

TEST(ranks_stay_within_what_the_launcher_allows)
{
    struct node node = made_up_node();
    node.cpu_count = 2;
    assert_column(&node, "cpus", "0-1 0-1 0-1 0-1");
    assert_false(node.places[1].is_far);
    assert_true(node.places[2].is_far);
    node.first_cpu = 1;
    assert_column(&node, "cpus", "1 1 2 2");
    topology_destroy(&node.topology);
}

TEST(a_launchers_round_of_the_sockets_is_dealt_anew)
{
    struct node node = made_up_node();
    for (size_t rank = 0; rank < 4; rank++) {
        snprintf(node.places[rank].gpu_address, sizeof node.places->gpu_address, "%s",
                 made_up_gpus[rank]);
        CPU_SET(rank % 2 * 2 + rank / 2, &node.places[rank].cpus);
    }
    placement_plan(&node.topology, NULL, node.places, 4);
    for (size_t rank = 0; rank < 4; rank++) {
        assert_int_equal(CPU_COUNT(&node.places[rank].cpus), 1);
        assert_true(CPU_ISSET(rank, &node.places[rank].cpus));
    }
    topology_destroy(&node.topology);
}

TEST(cpu_ranks_split_the_node_and_share_it_if_they_outnumber_its_cores)
{
    struct node node = made_up_node();
    node.gpus = (const char *const[]){"", "", NULL};
    assert_column(&node, "cpus", "0-1,4-5 2-3,6-7");
    assert_column(&node, "nic", "mlx5_0 mlx5_3");
    assert_int_equal(node.places[0].thread_count, 4);
    node.gpus = (const char *const[]){"", "", "", "", "", NULL};
    assert_column(&node, "cpus", "0-7 0-7 0-7 0-7 0-7");
    assert_int_equal(node.places[0].thread_count, 1);
    topology_destroy(&node.topology);
}

TEST(without_hwloc_ranks_keep_their_cores)
{
    struct node node = {.gpus = made_up_gpus, .first_cpu = 8, .cpu_count = 8};
    assert_column(&node, "cpus", "8-15 8-15 8-15 8-15");
    assert_int_equal(node.places[0].thread_count, 2);
}

/* The capture is from hwloc 3, and keeps two cores of each socket. hwloc 2 reads it once it has
 * that version's number, and its number for a GPU. */
TEST(a_dgx_2_has_eight_gpus_on_each_socket)
{
    static const char *const gpus[] = {"0000:34:00.0", "0000:5e:00.0", "0000:b7:00.0",
                                       "0000:e7:00.0", NULL};
    require_captures();
    struct error error;
    struct text xml = {0};
    struct node node = {.gpus = gpus, .cpu_count = 96};
    assert_ok(file_read(CAPTURES "/hwloc_dgx2.xml", MIB, &xml, &error));
    python_replace(&xml, "topology version=\"3.0\"", "topology version=\"2.0\"");
    python_replace(&xml, "osdev_type=\"12\"", "osdev_type=\"1\"");
    struct path path = scratch_write(scratch_folder().text, "dgx2.xml", text_string(&xml));
    assert_ok(topology_read(path.text, &node.topology, &error));
    assert_column(&node, "cpus", "0 1 24 25");
    assert_column(&node, "numa_nodes", "0 0 1 1");
    assert_column(&node, "nic", "none none none none");
    text_destroy(&xml);
    topology_destroy(&node.topology);
}

TEST(nccls_file_gives_an_azure_nd_v5_the_tree_that_its_hypervisor_hides)
{
    static const char *const gpus[] = {"000C:00:00.0", "0001:00:00.0", "0002:00:00.0",
                                       "0003:00:00.0", "0008:00:00.0", "0009:00:00.0",
                                       "000a:00:00.0", "000b:00:00.0", NULL};
    require_captures();
    struct error error;
    struct node node = {.gpus = gpus, .cpu_count = 96};
    setenv("HWLOC_SYNTHETIC", "pack:2 numa:1 core:48 pu:1", 1);
    setenv("NCCL_TOPO_FILE", CAPTURES "/nccl_topo_azure_ndv5_h100.xml", 1);
    assert_ok(topology_discover(&node.topology, &error));
    unsetenv("HWLOC_SYNTHETIC");
    unsetenv("NCCL_TOPO_FILE");
    assert_column(&node, "cpus", "48-59 0-11 12-23 24-35 36-47 60-71 72-83 84-95");
    assert_column(&node, "nic",
                  "0108:00:00.0 0101:00:00.0 0102:00:00.0 0103:00:00.0 0104:00:00.0 0105:00:00.0 "
                  "0106:00:00.0 0107:00:00.0");
    topology_destroy(&node.topology);
}

TEST(a_file_that_is_not_nccls_is_refused)
{
    struct error error;
    struct topology topology = {0};
    struct path cut = scratch_write(scratch_folder().text, "cut.xml", "<system>\n<cpu><pci>");
    assert_refused(topology_apply_nccl_file(&topology, cut.text, &error), "cut.xml:2");
    assert_refused(topology_apply_nccl_file(&topology, MADE_UP, &error), "no <pci> device");
    topology_destroy(&topology);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_gpu_gets_whole_cores_and_a_live_adapter_of_its_own_socket),
        cmocka_unit_test(ranks_stay_within_what_the_launcher_allows),
        cmocka_unit_test(a_launchers_round_of_the_sockets_is_dealt_anew),
        cmocka_unit_test(cpu_ranks_split_the_node_and_share_it_if_they_outnumber_its_cores),
        cmocka_unit_test(without_hwloc_ranks_keep_their_cores),
        cmocka_unit_test(a_dgx_2_has_eight_gpus_on_each_socket),
        cmocka_unit_test(nccls_file_gives_an_azure_nd_v5_the_tree_that_its_hypervisor_hides),
        cmocka_unit_test(a_file_that_is_not_nccls_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
