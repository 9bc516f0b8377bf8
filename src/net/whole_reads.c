#include "net/whole_reads.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

enum {
    LIBEVENT_READ_BYTES = 4096,
    MOST_READ_BYTES = 2 << 20, /* in one turn, so that no sender keeps the loop to itself */
};

/* Committing calls it again, until a read comes up short. An error, or the stream's end, is left
 * for libevent's next read to find. */
static void read_the_rest(struct evbuffer *input, const struct evbuffer_cb_info *change,
                          void *channel)
{
    int descriptor = bufferevent_getfd(channel);
    int waiting_bytes = 0;
    struct evbuffer_iovec space;
    if (change->n_added < LIBEVENT_READ_BYTES || evbuffer_get_length(input) >= MOST_READ_BYTES ||
        ioctl(descriptor, FIONREAD, &waiting_bytes) != 0 || waiting_bytes <= 0 ||
        evbuffer_reserve_space(input, waiting_bytes, &space, 1) != 1) {
        return;
    }
    ssize_t size = recv(descriptor, space.iov_base, (size_t)waiting_bytes, MSG_DONTWAIT);
    if (size > 0) {
        space.iov_len = (size_t)size;
        evbuffer_commit_space(input, &space, 1);
    }
}

struct bufferevent *whole_reads_create_channel(struct event_base *base)
{
    struct bufferevent *channel = bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);
    if (channel != NULL) {
        evbuffer_add_cb(bufferevent_get_input(channel), read_the_rest, channel);
    }
    return channel;
}
