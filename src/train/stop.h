/* SIGTERM, SIGINT, SIGHUP and SIGUSR1 as a request to stop at the next safe point. The last is the
 * one that launchers pass on without killing the job a moment later. */
#pragma once

#include "comm/mesh.h"

/* From here on those signals only leave word. A second Ctrl-C still ends the process at once. */
void stop_listen(void);

/* The signal that came to this process, or 0. */
int stop_signal(void);

/* The signal that came to any rank, or 0. Every rank calls it, and gets the same. */
enum status stop_agree(struct mesh *mesh, int *number, struct error *error);
