/* Which of a host's RDMA ports carry collectives. */
#pragma once

#include "accept/fabric/fabric.h"

/* Fills the node's ports, and reports how many have the fastest rate: those are its rails. */
void rails_find(struct fabric *fabric, size_t host);
