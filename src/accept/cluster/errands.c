#include "accept/cluster/errands.h"

#include "base/memory.h"

int *errand_members(const struct job *job, int *count)
{
    json_object *list = json_get(job->errand, "members");
    int *members = memory_allocate(json_length(list), sizeof *members);
    for (size_t index = 0; index < json_length(list); index++) {
        members[index] = json_object_get_int(json_at(list, index));
    }
    *count = (int)json_length(list);
    return members;
}
