/* A libcuda.so.1 that lets the real CUDA runtime get as far as cuInit. The scene's recording (see
 * scene.h) has "Cuda": {"version": 12020, "code": 803}: what it supports, and how cuInit fails. */
#include <stdint.h>

#include "base/text.h"
#include "stand_ins/scene.h"

typedef void (*function)(void);

static int answer_to(const char *key)
{
    return json_object_get_int(json_get(json_get(scene_recording(), "Cuda"), key));
}

#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#pragma GCC visibility push(default)

int cuDriverGetVersion(int *version)
{
    *version = answer_to("version");
    return 0;
}

int cuInit(unsigned flags)
{
    (void)flags;
    return answer_to("code");
}

int cuGetProcAddress_v2(const char *name, function *found, int version, uint64_t flags,
                        int *is_absent)
{
    (void)version;
    (void)flags;
    *found = NULL;
    if (string_equal(name, "cuInit")) {
        *found = (function)cuInit;
    } else if (string_equal(name, "cuDriverGetVersion")) {
        *found = (function)cuDriverGetVersion;
    } else if (string_equal(name, "cuGetProcAddress")) {
        *found = (function)cuGetProcAddress_v2;
    }
    if (is_absent != NULL) {
        *is_absent = *found == NULL;
    }
    return 0;
}
