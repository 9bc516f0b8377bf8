/* libcurl's multi interface says which sockets and what timer it waits for, and libevent waits.
 *
 * A batching server answers all its streams in the same instant, and reading thousands of them
 * takes tens of milliseconds, in which requests fall due. So libevent only lists the ready sockets,
 * and the list is worked off across waits, with a look at the clock after each. Polling anew at
 * each wait would go through all that are still ready every time.
 *
 * Meanwhile a request that is connecting, or has more of its body to send, must not queue behind
 * the reads. Its socket is in a second event base too, which is polled between them. */
#include "net/http_streams.h"

#include <event2/event.h>
#include <math.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/memory.h"
#include "net/curl_library.h"
#include "net/descriptors.h"

#define LONGEST_TIMEOUT_S (7 * 86400.0)
#define HEADER_ROOM_BYTES 4096L

enum {
    READS_BETWEEN_WRITES = 16,
};

struct transfer {
    LIST_ENTRY(transfer) neighbours;
    const struct http_streams *streams;
    struct http_stream_request request;
    CURL *handle;
    char curl_message[CURL_ERROR_SIZE];
};

struct watch {
    struct event *event;
    struct event *urgent_event; /* NULL unless it waits to write */
};

/* It may be stale by its turn, which libcurl bears. */
struct readiness {
    curl_socket_t descriptor;
    int directions;
};

struct http_streams {
    struct curl_library curl;
    CURLM *multi;
    struct curl_slist *get_headers;
    struct curl_slist *post_headers;
    LIST_HEAD(transfers, transfer) transfers;

    struct event_base *base;
    struct event_base *urgent_base;
    size_t urgent_count;
    struct event *curl_timer;
    struct event *deadline;

    struct readiness *ready;
    size_t ready_count;
    size_t served_count; /* of those */
    bool has_ended_any;  /* in this wait */
};

#define SET(transfer, option, value)                                                               \
    (transfer)->streams->curl.easy_setopt((transfer)->handle, (option), (value))

static void set_timer(struct event *timer, double delay_s)
{
    long microseconds = lround(ceil(1e6 * fmax(delay_s, 0)));
    evtimer_add(timer, (&(struct timeval){microseconds / 1000000, microseconds % 1000000}));
}

static long code_of(const struct transfer *transfer)
{
    long code = 0;
    transfer->streams->curl.easy_getinfo(transfer->handle, CURLINFO_RESPONSE_CODE, &code);
    return code;
}

static void end_transfer(struct http_streams *streams, struct transfer *transfer,
                         const char *failure)
{
    transfer->request.end(transfer->request.context, code_of(transfer), failure);
    streams->curl.multi_remove_handle(streams->multi, transfer->handle);
    streams->curl.easy_cleanup(transfer->handle);
    LIST_REMOVE(transfer, neighbours);
    free(transfer);
}

static void end_finished(struct http_streams *streams)
{
    int left_count = 0;
    const CURLMsg *message = NULL;
    while ((message = streams->curl.multi_info_read(streams->multi, &left_count)) != NULL) {
        struct transfer *transfer = NULL;
        streams->curl.easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &transfer);
        const char *failure = transfer->curl_message[0] != '\0'
                                  ? transfer->curl_message
                                  : streams->curl.easy_strerror(message->data.result);
        end_transfer(streams, transfer, message->data.result == CURLE_OK ? NULL : failure);
        streams->has_ended_any = true;
    }
}

static void act(struct http_streams *streams, curl_socket_t descriptor, int directions)
{
    int running_count = 0;
    streams->curl.multi_socket_action(streams->multi, descriptor, directions, &running_count);
    end_finished(streams);
}

static void on_socket(evutil_socket_t descriptor, short what, void *context)
{
    struct http_streams *streams = context;
    int can_read = (what & EV_READ) != 0 ? CURL_CSELECT_IN : 0;
    int can_write = (what & EV_WRITE) != 0 ? CURL_CSELECT_OUT : 0;
    APPEND(streams->ready, streams->ready_count,
           ((struct readiness){descriptor, can_read | can_write}));
}

static void on_urgent_socket(evutil_socket_t descriptor, short what, void *context)
{
    (void)what;
    act(context, descriptor, CURL_CSELECT_OUT);
}

static void on_curl_timer(evutil_socket_t descriptor, short what, void *context)
{
    (void)descriptor;
    (void)what;
    act(context, CURL_SOCKET_TIMEOUT, 0);
}

/* That it has fired is enough to end the wait. */
static void on_deadline(evutil_socket_t descriptor, short what, void *context)
{
    (void)descriptor;
    (void)what;
    (void)context;
}

static struct watch *watch_create(struct http_streams *streams, curl_socket_t descriptor,
                                  int wanted)
{
    struct watch *watch = memory_allocate(1, sizeof *watch);
    int reading = (wanted & CURL_POLL_IN) != 0 ? EV_READ : 0;
    int writing = (wanted & CURL_POLL_OUT) != 0 ? EV_WRITE : 0;
    watch->event = event_new(streams->base, descriptor, (short)(reading | writing | EV_PERSIST),
                             on_socket, streams);
    event_add(watch->event, NULL);
    if (writing != 0) {
        watch->urgent_event = event_new(streams->urgent_base, descriptor, EV_WRITE | EV_PERSIST,
                                        on_urgent_socket, streams);
        event_add(watch->urgent_event, NULL);
        streams->urgent_count++;
    }
    return watch;
}

static void watch_destroy(struct http_streams *streams, struct watch *watch)
{
    if (watch->urgent_event != NULL) {
        event_free(watch->urgent_event);
        streams->urgent_count--;
    }
    event_free(watch->event);
    free(watch);
}

static int watch_socket(CURL *handle, curl_socket_t descriptor, int wanted, void *context,
                        void *earlier_watch)
{
    (void)handle;
    struct http_streams *streams = context;
    if (earlier_watch != NULL) {
        watch_destroy(streams, earlier_watch);
    }
    struct watch *watch =
        wanted != CURL_POLL_REMOVE ? watch_create(streams, descriptor, wanted) : NULL;
    streams->curl.multi_assign(streams->multi, descriptor, watch);
    return 0;
}

static int watch_time(CURLM *multi, long delay_ms, void *context)
{
    (void)multi;
    struct http_streams *streams = context;
    if (delay_ms < 0) {
        evtimer_del(streams->curl_timer);
    } else {
        set_timer(streams->curl_timer, (double)delay_ms / 1e3);
    }
    return 0;
}

static struct event_base *create_precise_base(void)
{
    struct event_config *config = event_config_new();
    event_config_set_flag(config, EVENT_BASE_FLAG_PRECISE_TIMER | EVENT_BASE_FLAG_NO_CACHE_TIME);
    struct event_base *base = event_base_new_with_config(config);
    event_config_free(config);
    return base;
}

enum status http_streams_create(const char *bearer_token, struct http_streams **created,
                                struct error *error)
{
    struct http_streams *streams = memory_allocate(1, sizeof *streams);
    const struct curl_library *curl = &streams->curl;
    *created = streams;
    TRY(curl_library_load(&streams->curl, error));
    descriptors_lift_limit();
    streams->base = create_precise_base();
    streams->urgent_base = streams->base != NULL ? event_base_new() : NULL;
    streams->multi = streams->urgent_base != NULL ? curl->multi_init() : NULL;
    if (streams->multi == NULL) {
        return FAIL_ERRNO(error, STATUS_SYSTEM, "cannot start an event loop");
    }
    streams->curl_timer = evtimer_new(streams->base, on_curl_timer, streams);
    streams->deadline = evtimer_new(streams->base, on_deadline, NULL);
    streams->get_headers = curl_library_list_headers(curl, bearer_token, false);
    streams->post_headers = curl_library_list_headers(curl, bearer_token, true);
    curl->multi_setopt(streams->multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl->multi_setopt(streams->multi, CURLMOPT_SOCKETDATA, streams);
    curl->multi_setopt(streams->multi, CURLMOPT_TIMERFUNCTION, watch_time);
    curl->multi_setopt(streams->multi, CURLMOPT_TIMERDATA, streams);
    return STATUS_OK;
}

void http_streams_destroy(struct http_streams *streams)
{
    if (streams == NULL) {
        return;
    }
    struct transfer *next = NULL;
    for (struct transfer *open = LIST_FIRST(&streams->transfers); open != NULL; open = next) {
        next = LIST_NEXT(open, neighbours);
        end_transfer(streams, open, "given up when the run was stopped");
    }
    if (streams->multi != NULL) {
        streams->curl.multi_cleanup(streams->multi);
        streams->curl.slist_free_all(streams->get_headers);
        streams->curl.slist_free_all(streams->post_headers);
        event_free(streams->curl_timer);
        event_free(streams->deadline);
    }
    if (streams->urgent_base != NULL) {
        event_base_free(streams->urgent_base);
    }
    if (streams->base != NULL) {
        event_base_free(streams->base);
    }
    free(streams->ready);
    free(streams);
}

static size_t take_body(char *bytes, size_t size, size_t count, void *context)
{
    const struct transfer *transfer = context;
    const struct http_stream_request *request = &transfer->request;
    bool goes_on = request->receive(request->context, code_of(transfer), bytes, size * count);
    return goes_on ? size * count : 0;
}

static void set_options(struct transfer *transfer)
{
    const struct http_streams *streams = transfer->streams;
    const struct http_stream_request *request = &transfer->request;
    const struct text *body = request->json_body;
    curl_library_prepare(&streams->curl, transfer->handle);
    SET(transfer, CURLOPT_URL, request->url);
    SET(transfer, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    SET(transfer, CURLOPT_HTTPHEADER, body != NULL ? streams->post_headers : streams->get_headers);
    if (body != NULL) {
        SET(transfer, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body->length);
        SET(transfer, CURLOPT_POSTFIELDS, text_string(body));
        /* In one write, so that a shorter body that is sent later does not overtake it. */
        SET(transfer, CURLOPT_UPLOAD_BUFFERSIZE, (long)body->length + HEADER_ROOM_BYTES);
    }
    SET(transfer, CURLOPT_TIMEOUT_MS,
        lround(ceil(1e3 * fmin(request->timeout_s, LONGEST_TIMEOUT_S))));
    SET(transfer, CURLOPT_DNS_CACHE_TIMEOUT, -1L); /* a second look-up would count as latency */
    SET(transfer, CURLOPT_ERRORBUFFER, transfer->curl_message);
    SET(transfer, CURLOPT_WRITEFUNCTION, take_body);
    SET(transfer, CURLOPT_WRITEDATA, transfer);
    SET(transfer, CURLOPT_PRIVATE, transfer);
}

static void serve_writers(struct http_streams *streams)
{
    if (streams->urgent_count > 0) {
        event_base_loop(streams->urgent_base, EVLOOP_ONCE | EVLOOP_NONBLOCK);
    }
}

void http_streams_start(struct http_streams *streams, const struct http_stream_request *request)
{
    CURL *handle = streams->curl.easy_init();
    if (handle == NULL) {
        request->end(request->context, 0, "libcurl cannot start a session");
        return;
    }
    struct transfer *transfer = memory_allocate(1, sizeof *transfer);
    transfer->streams = streams;
    transfer->request = *request;
    transfer->handle = handle;
    LIST_INSERT_HEAD(&streams->transfers, transfer, neighbours);
    set_options(transfer);
    if (streams->curl.multi_add_handle(streams->multi, handle) != CURLM_OK) {
        end_transfer(streams, transfer, "libcurl cannot take another request");
        return;
    }
    act(streams, CURL_SOCKET_TIMEOUT, 0);
    serve_writers(streams);
}

void http_streams_wait(struct http_streams *streams, double until_s)
{
    streams->has_ended_any = false;
    if (streams->served_count == streams->ready_count) {
        streams->served_count = 0;
        streams->ready_count = 0;
        set_timer(streams->deadline, until_s - clock_now_s());
        event_base_loop(streams->base, EVLOOP_ONCE);
    }
    for (size_t turn = 0; streams->served_count < streams->ready_count; turn++) {
        if (turn % READS_BETWEEN_WRITES == 0) {
            serve_writers(streams);
        }
        struct readiness next = streams->ready[streams->served_count++];
        act(streams, next.descriptor, next.directions);
        if (streams->has_ended_any || clock_now_s() >= until_s) {
            break;
        }
    }
}
