/* Telling addresses by their form: IPv4, IPv6, MAC, InfiniBand's GUIDs, and UUIDs. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum identity_kind {
    IDENTITY_HOST,
    IDENTITY_HOSTS, /* a list in Slurm's form: node[01-16] */
    IDENTITY_DOMAIN,
    IDENTITY_IPV4,
    IDENTITY_IPV6,
    IDENTITY_MAC,
    IDENTITY_GUID,
    IDENTITY_UUID,
    IDENTITY_SERIAL,
    IDENTITY_KIND_COUNT,
};

struct address {
    size_t length; /* 0 where there is none */
    enum identity_kind kind;
    char canonical[64]; /* the same for every spelling of one address */
};

/* The address that `text` starts with. Those that every machine has, such as 127.0.0.1, a netmask
 * or all zeros, do not count. */
struct address address_at(const char *text);

/* Four numbers with dots between may also be a version, and only what stands round them can say. */
enum reading {
    READING_ADDRESS,
    READING_EITHER,
    READING_LIKELY_VERSION,
    READING_VERSION,
};

/* Reads the IPv4 address of `length` bytes at `text + offset`. */
enum reading address_read_in_context(const char *text, size_t offset, size_t length);

/* Whether what looks like a GUID at `text + offset` is a time in the NVIDIA driver's log. */
bool address_is_driver_time(const char *text, size_t offset);
