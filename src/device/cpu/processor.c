#include "device/cpu/processor.h"

#include <math.h>
#include <omp.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"

/* The value of the first "key: value" line of a file in /proc, or "". The caller frees it. */
static char *read_field(const char *path, const char *key)
{
    FILE *file = fopen(path, "re");
    char *line = NULL;
    size_t capacity = 0;
    char *value = NULL;
    while (file != NULL && value == NULL && getline(&line, &capacity, file) > 0) {
        char *rest = line;
        const char *name = string_trim(strsep(&rest, ":"));
        if (rest != NULL && string_equal(name, key)) {
            value = string_copy(string_trim(rest));
        }
    }
    free(line);
    if (file != NULL) {
        fclose(file);
    }
    return value != NULL ? value : string_copy("");
}

static double read_number_field(const char *path, const char *key)
{
    char *value = read_field(path, key);
    double number = *value != '\0' ? strtod(value, NULL) : NAN;
    free(value);
    return number;
}

static bool has_flag(const char *flag)
{
    char *line = read_field("/proc/cpuinfo", "flags");
    struct strings flags = {0};
    strings_split(&flags, line, " ");
    bool is_present = strings_contain(&flags, flag);
    strings_destroy(&flags);
    free(line);
    return is_present;
}

bool processor_has_exact_int8(void)
{
    return !has_flag("sse2") || has_flag("avx512_vnni") || has_flag("avx_vnni");
}

/* Cores that a control group folder allows, from "QUOTA PERIOD"; NaN for no limit. */
static double core_limit(const char *folder)
{
    struct text contents = {0};
    struct error ignored;
    double cores = NAN;
    if (file_read(path_join(folder, "cpu.max").text, KIB, &contents, &ignored) == STATUS_OK) {
        char *rest = NULL;
        double quota = strtod(text_string(&contents), &rest);
        cores = quota > 0 ? quota / strtod(rest, NULL) : NAN;
    }
    text_destroy(&contents);
    return cores;
}

static double memory_headroom(const char *folder)
{
    return file_read_number(path_join(folder, "memory.max").text) -
           file_read_number(path_join(folder, "memory.current").text);
}

/* The tightest of a limit over this process's control group (version 2) and those above it. */
static double tightest_limit(double (*read_limit)(const char *folder))
{
    char *group = read_field("/proc/self/cgroup", "0");
    struct path folder = path_format("/sys/fs/cgroup%s", group + strspn(group, ":"));
    free(group);
    double limit = NAN;
    while (string_starts_with(folder.text, "/sys/fs/cgroup")) {
        limit = fmin(limit, read_limit(folder.text));
        folder = path_parent(folder.text);
    }
    return limit;
}

size_t processor_free_memory_bytes(void)
{
    double available = read_number_field("/proc/meminfo", "MemAvailable") * KIB;
    double version_1_headroom = file_read_number("/sys/fs/cgroup/memory/memory.limit_in_bytes") -
                                file_read_number("/sys/fs/cgroup/memory/memory.usage_in_bytes");
    double headroom = fmin(tightest_limit(memory_headroom), version_1_headroom);
    return (size_t)fmax(fmin(available, headroom), 0);
}

/* NaN for no limit. */
static double core_quota(void)
{
    double version_1_limit = file_read_number("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") /
                             file_read_number("/sys/fs/cgroup/cpu/cpu.cfs_period_us");
    return fmin(tightest_limit(core_limit), version_1_limit > 0 ? version_1_limit : NAN);
}

static int count_threads(void)
{
    return (int)fmax(1, fmin(omp_get_max_threads(), floor(core_quota())));
}

/* Threads of one core list the same first sibling. */
static int count_physical_cores(void)
{
    cpu_set_t allowed;
    cpu_set_t cores;
    CPU_ZERO(&cores);
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) {
        return omp_get_num_procs();
    }
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, &allowed)) {
            struct path path =
                path_format("/sys/devices/system/cpu/cpu%zu/topology/thread_siblings_list", cpu);
            double first_sibling = file_read_number(path.text);
            CPU_SET(first_sibling >= 0 ? (size_t)first_sibling : cpu, &cores);
        }
    }
    return CPU_COUNT(&cores);
}

/* For Arm virtual machines, which state no clock: a chain of additions takes a cycle each. */
static double measure_clock_hz(void)
{
    const long additions = 50L * 1000 * 1000;
    double start_s = clock_now_s();
    for (long count = 0; count < additions; count++) {
        __asm__ volatile("" : "+r"(count));
    }
    return (double)additions / (clock_now_s() - start_s);
}

static double highest_clock_hz(void)
{
    double boost = 1e3 * file_read_number("/sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq");
    double stated = fmax(boost, 1e6 * read_number_field("/proc/cpuinfo", "cpu MHz"));
    return stated > 0 ? stated : measure_clock_hz();
}

/* Later rows widen earlier ones. The rates are those of the widest cores with each extension: two
 * multiply-add units of the vector's width, or one 16 x 16 tile product in 16 cycles for AMX. */
static const struct extension {
    const char *flag;
    double fp32;
    double fp16;
    double bf16;
    double int8;
} extensions[] = {
    {"sse2", 8, 8, 8, 32},
    {"avx2", 32, 32, 32, 64},
    {"avx_vnni", 32, 32, 32, 128},
    {"avx512f", 64, 64, 64, 128},
    {"avx512_vnni", 64, 64, 64, 256},
    {"avx512_bf16", 64, 64, 128, 256},
    {"avx512_fp16", 64, 128, 128, 256},
    {"amx_bf16", 64, 128, 1024, 2048},
};

static void describe_arithmetic(struct device_facts *facts)
{
    /* Four 128-bit units, as on the widest Arm server cores. */
    struct extension widest = {"portable", 32, 64, 128, 256};
    for (size_t index = 0; index < COUNT_OF(extensions); index++) {
        if (has_flag(extensions[index].flag)) {
            widest = extensions[index];
        }
    }
    snprintf(facts->architecture, sizeof facts->architecture, "%s", widest.flag);
    facts->operations_per_cycle[PRECISION_FP32] = widest.fp32;
    facts->operations_per_cycle[PRECISION_FP16] = widest.fp16;
    facts->operations_per_cycle[PRECISION_BF16] = widest.bf16;
    facts->operations_per_cycle[PRECISION_INT8] = widest.int8;
}

void processor_describe(int shares, struct device_facts *facts)
{
    *facts = (struct device_facts){0};
    char *model = read_field("/proc/cpuinfo", "model name");
    snprintf(facts->name, sizeof facts->name, "%s", *model != '\0' ? model : "CPU");
    free(model);
    int threads = count_threads();
    int cores = count_physical_cores();
    cores = cores < threads ? cores : threads;
    facts->thread_count = threads > shares ? threads / shares : 1;
    facts->unit_count = cores > shares ? cores / shares : 1;
    facts->memory_bytes =
        (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE) / (size_t)shares;
    facts->clock_hz = highest_clock_hz();
    describe_arithmetic(facts);
}

void processor_settle(int shares, int thread_count, struct device_facts *facts)
{
    int wanted = getenv("OMP_NUM_THREADS") != NULL ? omp_get_max_threads() : thread_count;
    int cores = count_physical_cores();
    facts->thread_count = (int)fmax(1, fmin(wanted, floor(core_quota() / shares)));
    facts->unit_count = cores < facts->thread_count ? cores : facts->thread_count;
    omp_set_num_threads(facts->thread_count);
}
