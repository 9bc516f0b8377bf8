#include "train/stop.h"

#include <signal.h>
#include <stdlib.h>

#include "base/memory.h"

/* A handler has nowhere else to write. Blocking the signals instead would have to come before the
 * first thread starts, and leave a download deaf to Ctrl-C. */
static volatile sig_atomic_t received; /* NOLINT(cppcoreguidelines-avoid-non-const-global-*) */

static void remember(int number)
{
    received = number;
}

void stop_listen(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGUSR1};
    for (size_t index = 0; index < COUNT_OF(numbers); index++) {
        struct sigaction action;
        sigaction(numbers[index], NULL, &action);
        if (numbers[index] == SIGHUP && action.sa_handler == SIG_IGN) {
            continue; /* nohup means what it says */
        }
        action = (struct sigaction){.sa_handler = remember, .sa_flags = SA_RESTART};
        action.sa_flags |= numbers[index] == SIGINT ? (int)SA_RESETHAND : 0;
        sigaction(numbers[index], &action, NULL);
    }
}

int stop_signal(void)
{
    return received;
}

enum status stop_agree(struct mesh *mesh, int *number, struct error *error)
{
    int own = received;
    int rank_count = mesh_layout(mesh).rank_count;
    int *all = memory_allocate((size_t)rank_count, sizeof *all);
    enum status status = mesh_gather(mesh, &own, sizeof own, all, error);
    *number = 0;
    for (int rank = 0; *number == 0 && rank < rank_count; rank++) {
        *number = all[rank];
    }
    free(all);
    return status;
}
