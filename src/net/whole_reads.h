/* Connections that read all that has come, where libevent's read 4 KiB each in turn.
 *
 * Of requests that arrive together, the shortest body would otherwise be complete first. A server
 * that reads each as far as it can serves them in the order in which they came, and never waits for
 * a slow sender. */
#pragma once

struct bufferevent;
struct event_base;

/* For evhttp to give a socket to. */
struct bufferevent *whole_reads_create_channel(struct event_base *base);
