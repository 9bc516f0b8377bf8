/* Linked into the tarball's program alone (see Tarball.cmake): the functions that it would
 * otherwise take from a glibc newer than 2.34, written over ones that 2.34 has. */
#include <complex.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    MOST_ENTROPY_BYTES = 256
}; /* of one call of getentropy */

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved */

/* From glibc 2.36, where it likewise asks the kernel each time, and aborts if that refuses.
 * libarchive, expat and libevent call it. */
void arc4random_buf(void *buffer, size_t size)
{
    for (size_t done = 0; done < size; done += MOST_ENTROPY_BYTES) {
        size_t wanted = size - done < MOST_ENTROPY_BYTES ? size - done : MOST_ENTROPY_BYTES;
        if (getentropy((char *)buffer + done, wanted) != 0) {
            abort();
        }
    }
}

uint32_t arc4random(void)
{
    uint32_t number = 0;
    arc4random_buf(&number, sizeof number);
    return number;
}

/* glibc 2.35 gave hypot a new symbol version. cabs is the same function, and kept its old one. */
double hypot(double one, double other)
{
    return cabs(__builtin_complex(one, other));
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
