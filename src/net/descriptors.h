/* Room for thousands of connections. */
#pragma once

/* The usual soft limit of 1024 is for select(), which is not used. */
void descriptors_lift_limit(void);
