/* libFuzzer's entry points, compiled once for each TARGET. scripts/fuzz runs the programs.
 *
 * They work in the current folder. Time is counted on the CPU, which a busy machine cannot inflate:
 * a run ends when its budget is spent, and an input that takes too much is a hang. */
#include <math.h>
#include <signal.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#include "base/number.h"
#include "fuzz/mutate.h"
#include "fuzz/target.h"

#define BUDGET_FLAG "--cpu-seconds=" /* libFuzzer passes over flags with two dashes */
#define HANG_S 10

int LLVMFuzzerInitialize(int *argument_count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t capacity);

static double budget_s = INFINITY;

static void report_hang(int number)
{
    static const char message[] = "This input hangs.\n";
    (void)number;
    (void)write(STDERR_FILENO, message, sizeof message - 1);
    raise(SIGABRT);
}

int LLVMFuzzerInitialize(int *argument_count, char ***arguments)
{
    for (int index = 1; index < *argument_count; index++) {
        const char *word = (*arguments)[index];
        if (string_starts_with(word, BUDGET_FLAG)) {
            REQUIRE(number_parse(word + strlen(BUDGET_FLAG), &budget_s));
        }
    }
    sigaction(SIGPROF, &(struct sigaction){.sa_handler = report_hang}, NULL);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct error error;
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = HANG_S}, NULL);
    target_try(TARGET, "trial", bytes, size, &error);
    setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL);
    if ((double)clock() / CLOCKS_PER_SEC >= budget_s) {
        raise(SIGUSR1); /* on which libFuzzer prints its figures and exits */
    }
    return 0;
}

/* Half the changes are libFuzzer's own, which use the dictionary and the comparisons that it saw.
 */
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed)
{
    if (seed % 2 == 0) {
        return LLVMFuzzerMutate(bytes, size, capacity);
    }
    struct text input = {0};
    text_append_bytes(&input, bytes, size);
    mutate(&input, seed);
    size = input.length < capacity ? input.length : capacity;
    memcpy(bytes, input.data, size);
    text_destroy(&input);
    return size;
}
