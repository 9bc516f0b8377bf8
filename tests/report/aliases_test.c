#include "report/aliases.h"

#include <stdlib.h>

#include "report/aliases_learn.h"
#include "support/testing.h"

/* Each text is redacted alone, with node1 and node1-b known. */
static void assert_redacted(const char *text, const char *expected)
{
    struct aliases *aliases = aliases_create();
    aliases_add_host(aliases, "node1", true);
    aliases_add_host(aliases, "node1-b", true);
    aliases_learn_text(aliases, text);
    char *redacted = aliases_apply(aliases, text);
    assert_string_equal(redacted, expected);
    free(redacted);
    aliases_destroy(aliases);
}

static void assert_all_redacted(const char *const (*cases)[2], size_t count)
{
    for (size_t index = 0; index < count; index++) {
        assert_redacted(cases[index][0], cases[index][1]);
    }
}

TEST(a_host_is_replaced_as_a_whole_word_wherever_it_stands)
{
    static const char *const cases[][2] = {
        {"node1 NODE1 node10 inode1 node1-b", "host-001 host-001 node10 inode1 host-002"},
        {"nccl_node1_node1-b.log node1/gpu0", "nccl_host-001_host-002.log host-001/gpu0"},
        {"a\\nnode1 \033[1;32mnode1 %20node1", "a\\nhost-001 \033[1;32mhost-001 %20host-001"},
        {"node1.lab.example.de, a.lab.example.de", "host-001.domain-001, host-003.domain-001"},
        {"ib-node1.example.com.log", "ib-host-001.domain-001.log"},
        {"login.corp.example.com", "host-003.domain-001"},
        {"node1.tar.gz node1.gpu0.csv train.en-de.de",
         "host-001.tar.gz host-001.gpu0.csv train.en-de.de"},
        {"--nodelist=node[1-4,7]", "--nodelist=hosts-001"},
    };
    assert_all_redacted(cases, COUNT_OF(cases));
}

TEST(hosts_and_serial_numbers_are_learnt_from_how_tools_label_them)
{
    static const char *const cases[][2] = {
        {"zeus:12:34 [0] NCCL INFO, zeus", "host-003:12:34 [0] NCCL INFO, host-003"},
        {"Mar  3 10:00:01 zeus kernel: a", "Mar  3 10:00:01 host-003 kernel: a"},
        {"me@zeus:~$ ls", "me@host-003:~$ ls"},
        {"http://zeus:8000 http://localhost:1", "http://host-003:8000 http://localhost:1"},
        {"https://docs.example.de/docs", "https://host-003.domain-001/docs"},
        {"Serial Number : 1652922012345, 1652922012345", "Serial Number : serial-001, serial-001"},
        {"<serial>ABCDEFG</serial> Serial Number: N/A",
         "<serial>serial-001</serial> Serial Number: N/A"},
        {"\"GPU Device Serials\": {\"0\": \"1652922012345\"}",
         "\"GPU Device Serials\": {\"0\": \"serial-001\"}"},
    };
    assert_all_redacted(cases, COUNT_OF(cases));
}

TEST(an_address_has_one_alias_in_every_spelling)
{
    static const char *const cases[][2] = {
        {"10.0.0.1<47> ::ffff:10.0.0.1 10.0.0.10.", "ipv4-001<47> ipv4-001 ipv4-002."},
        {"GID: 00:00:00:00:00:00:00:00:00:00:255:255:10:00:00:01 10.0.0.1",
         "GID: ipv4-001 ipv4-001"},
        {"203.0.113.5-203.0.113.9/24", "ipv4-001-ipv4-002/24"},
        {"NCCL 203.0.113.5:80, NCCL 203.0.113.5", "NCCL ipv4-001:80, NCCL ipv4-001"},
        {"[2001:db8::1]:80 2001:0DB8:0:0:0:0:0:1%ib0", "[ipv6-001]:80 ipv6-001%ib0"},
        {"02:00:5e:10:00:0a 02-00-5E-10-00-0A enx02005e10000a", "mac-001 mac-001 mac-001"},
        {"0x02005e0300e71234 0200:5e03:00e7:1234", "guid-001 guid-001"},
        {"NVRM: GPU 0x00066a0098000123", "NVRM: GPU guid-001"},
        {"0x00066a0098000123 0x00066a0098000124 0x00066a0098000125", "guid-001 guid-002 guid-003"},
        {"GPU-01234567-89ab-cdef-0123-456789abcdef", "GPU-uuid-001"},
    };
    assert_all_redacted(cases, COUNT_OF(cases));
}

TEST(versions_times_and_what_every_machine_has_are_no_addresses)
{
    static const char *const texts[] = {
        "96.00.74.00.01 96.10.74.10.1 550.54.15 28.39.1002 1.2.3.400 v1.2.3.4",
        "MLNX_OFED_LINUX-5.8-1.0.1.1 libcublas.so.12.4.5.8 nvidia-curand-cu12==10.3.5.147",
        "Firmware version: 10.2.3.4\n\"bios\": \"2.1.0.7\", CUDA 12.2.0.1, Linux 5.15.153.1-a",
        "12:34:56 0000:3b:00.0 00000000:3B:00.0 std::bad_alloc 26-12-31-02-34-38",
        "0x0000000000000004 0x00007f1234567890 0xffffffff81000000",
        ("[9.5] NVRM:     -1    76   GSP_RM_CONTROL  0x0000000020800a6a 0x0000000000000000 "
         "0x00066a0098000123 0x00066a0098000400    733us"),
        "127.0.0.1 0.0.0.0 255.255.255.0 ::1 00:00:00:00:00:00",
    };
    for (size_t index = 0; index < COUNT_OF(texts); index++) {
        assert_redacted(texts[index], texts[index]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_host_is_replaced_as_a_whole_word_wherever_it_stands),
        cmocka_unit_test(hosts_and_serial_numbers_are_learnt_from_how_tools_label_them),
        cmocka_unit_test(an_address_has_one_alias_in_every_spelling),
        cmocka_unit_test(versions_times_and_what_every_machine_has_are_no_addresses),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
