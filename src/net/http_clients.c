/* libevent 2.1 shows a server no connection before its first request is whole. But it asks for each
 * one's channel, and then makes the connection the context of that channel's callbacks. So a client
 * is met in an event that follows the accepting at once. */
#include "net/http_clients.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/http.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/socket.h>

#include "base/memory.h"
#include "net/timeval.h"
#include "net/whole_reads.h"

#define UNREAD_SLACK_BYTES (4 * MIB) /* for headers, and for what one turn reads ahead */
#define LEAST_SHARED_BYTES (64 * MIB)

enum {
    MOST_HELD_BODIES = 64,
    SILENCES_A_REQUEST = 5,
};

struct refusal {
    const char *status;
    const char *reason;
};

static const struct refusal too_many = {"503 Service Unavailable",
                                        "too many connections are open; try again later"};
static const struct refusal too_full = {"503 Service Unavailable",
                                        "too many requests are arriving; try again later"};
static const struct refusal too_long = {"413 Content Too Large", "the request does not end"};
static const struct refusal too_slow = {"408 Request Timeout", "the request arrives too slowly"};

struct http_caller {
    struct http_clients *clients;
    struct bufferevent *channel;          /* referenced, so it outlasts its connection */
    struct evhttp_connection *connection; /* NULL until it is met */
    struct event *alarm;                  /* first to meet it, and then to refuse it */
    const struct refusal *refusal;        /* NULL unless it is about to be refused */
    struct evbuffer_cb_entry *counter;
    size_t held_bytes;
    bool is_taken;
    LIST_ENTRY(http_caller) link;
};

struct http_clients {
    const struct http_server_settings *settings;
    LIST_HEAD(, http_caller) unmet;
    struct http_caller **by_descriptor;
    size_t descriptor_count;
    size_t count; /* that have been met */
    size_t held_bytes;
};

static void end_arrival(struct http_caller *client)
{
    client->clients->held_bytes -= client->held_bytes;
    client->held_bytes = 0;
    client->refusal = NULL;
    event_del(client->alarm);
}

static void forget(struct http_caller *client)
{
    end_arrival(client);
    client->clients->count -= client->connection != NULL;
    evbuffer_remove_cb_entry(bufferevent_get_input(client->channel), client->counter);
    bufferevent_decref(client->channel);
    event_free(client->alarm);
    free(client);
}

static void on_closed(struct evhttp_connection *connection, void *context)
{
    (void)connection;
    forget(context);
}

/* Not at once, since evhttp may be in the middle of the connection. Its bytes stop counting now, so
 * that no other client is refused for them meanwhile. */
static void refuse_soon(struct http_caller *client, const struct refusal *refusal)
{
    end_arrival(client);
    client->refusal = refusal;
    event_active(client->alarm, EV_TIMEOUT, 0);
}

static void refuse(struct http_caller *client, const struct refusal *refusal)
{
    if (!client->is_taken) {
        char *reply = string_format("HTTP/1.1 %s\r\nConnection: close\r\nContent-Type: text/plain"
                                    "\r\nContent-Length: %zu\r\n\r\n%s",
                                    refusal->status, strlen(refusal->reason), refusal->reason);
        send(bufferevent_getfd(client->channel), reply, strlen(reply), MSG_DONTWAIT | MSG_NOSIGNAL);
        free(reply);
    }
    evhttp_connection_free(client->connection);
}

/* What comes beyond the longest body is dropped as it comes, unless evhttp leaves it unread. */
static void count_arrival(struct http_caller *client, size_t added_bytes, size_t unread_bytes)
{
    struct http_clients *clients = client->clients;
    size_t body_bytes = clients->settings->most_body_bytes;
    if (client->held_bytes == 0 && !client->is_taken) {
        struct timeval wait = timeval_of(SILENCES_A_REQUEST * clients->settings->silence_s);
        event_add(client->alarm, &wait);
    }
    size_t held_bytes = client->held_bytes + added_bytes;
    held_bytes = held_bytes <= body_bytes ? held_bytes : body_bytes + 1;
    held_bytes = held_bytes > unread_bytes ? held_bytes : unread_bytes;
    clients->held_bytes += held_bytes - client->held_bytes;
    client->held_bytes = held_bytes;
    if (unread_bytes > body_bytes + UNREAD_SLACK_BYTES) {
        refuse_soon(client, &too_long);
    } else if (clients->held_bytes > LEAST_SHARED_BYTES &&
               clients->held_bytes > MOST_HELD_BODIES * body_bytes) {
        refuse_soon(client, &too_full);
    }
}

static void on_input(struct evbuffer *input, const struct evbuffer_cb_info *change, void *context)
{
    (void)input;
    struct http_caller *client = context;
    if (change->n_added > 0 && client->refusal == NULL) {
        count_arrival(client, change->n_added, change->orig_size);
    }
}

static void meet(struct http_caller *client)
{
    struct http_clients *clients = client->clients;
    void *connection = NULL;
    bufferevent_getcb(client->channel, NULL, NULL, NULL, &connection);
    LIST_REMOVE(client, link);
    if (connection == NULL) {
        forget(client); /* evhttp could not use it */
        return;
    }
    size_t descriptor = (size_t)bufferevent_getfd(client->channel);
    while (clients->descriptor_count <= descriptor) {
        APPEND(clients->by_descriptor, clients->descriptor_count, NULL);
    }
    clients->by_descriptor[descriptor] = client;
    client->connection = connection;
    evhttp_connection_set_closecb(connection, on_closed, client);
    if (++clients->count > clients->settings->most_connections) {
        refuse(client, &too_many);
    }
}

static void on_alarm(evutil_socket_t descriptor, short kinds, void *context)
{
    (void)descriptor;
    (void)kinds;
    struct http_caller *client = context;
    if (client->connection == NULL) {
        meet(client);
    } else {
        refuse(client, client->refusal != NULL ? client->refusal : &too_slow);
    }
}

struct bufferevent *http_clients_accept(struct event_base *base, void *context)
{
    struct http_clients *clients = context;
    struct bufferevent *channel = whole_reads_create_channel(base);
    struct http_caller *client = memory_allocate(1, sizeof *client);
    struct event *alarm = evtimer_new(base, on_alarm, client);
    if (channel == NULL || alarm == NULL) {
        memory_give_up();
    }
    *client = (struct http_caller){
        .clients = clients,
        .channel = channel,
        .alarm = alarm,
        .counter = evbuffer_add_cb(bufferevent_get_input(channel), on_input, client),
    };
    bufferevent_incref(channel);
    LIST_INSERT_HEAD(&clients->unmet, client, link);
    event_active(client->alarm, EV_TIMEOUT, 0);
    return channel;
}

struct http_caller *http_clients_take(struct http_clients *clients, struct evhttp_request *request)
{
    struct evhttp_connection *connection = evhttp_request_get_connection(request);
    struct http_caller *client =
        clients->by_descriptor[bufferevent_getfd(evhttp_connection_get_bufferevent(connection))];
    end_arrival(client);
    client->is_taken = true;
    return client;
}

void http_caller_give_back(struct http_caller *client, bool is_closed)
{
    if (is_closed) {
        forget(client);
        return;
    }
    end_arrival(client);
    client->is_taken = false;
    evhttp_connection_set_closecb(client->connection, on_closed, client);
    size_t unread_bytes = evbuffer_get_length(bufferevent_get_input(client->channel));
    if (unread_bytes > 0) {
        count_arrival(client, unread_bytes, unread_bytes);
    }
}

struct http_clients *http_clients_create(const struct http_server_settings *settings)
{
    struct http_clients *clients = memory_allocate(1, sizeof *clients);
    clients->settings = settings;
    return clients;
}

void http_clients_destroy(struct http_clients *clients)
{
    if (clients == NULL) {
        return;
    }
    struct http_caller *next = NULL;
    for (struct http_caller *client = LIST_FIRST(&clients->unmet); client != NULL; client = next) {
        next = LIST_NEXT(client, link);
        forget(client);
    }
    free(clients->by_descriptor);
    free(clients);
}
