/* Parses the opening of a TLS handshake (RFC 8446 section 4.1), split anywhere. Does no I/O. */
#pragma once

#include "base/cursor.h"

/* Counts every byte up to the end of the hello, record headers included. */
#define HELLO_SIZE_MAX (64 * 1024)

enum hello_result {
    HELLO_BAD,     /* TLS, but malformed, ambiguous or too long */
    HELLO_NOT_TLS, /* known by the second byte */
    HELLO_MORE,
    HELLO_DONE,
};

/* Remembers which records have been seen, so that each is scanned only once. Start it zeroed. */
struct hello_scan {
    uint32_t offset;   /* of the next record */
    uint32_t gathered; /* bytes of the hello in the records before it */
    uint32_t header;   /* the first four of those: type and length */
    bool second;       /* set to read the hello that answers a HelloRetryRequest */
};

struct hello {
    size_t size;                     /* how much of the input ends with the hello's last record */
    const char *fault;               /* after HELLO_BAD: a constant string for the log */
    bool ech;                        /* has an encrypted_client_hello extension, real or not */
    bool offers_http1, offers_http2; /* by ALPN */
    uint8_t name_length;
    char name[255];
};

/* `input` is all that the client has sent, and may run past the hello. */
MUST_USE enum hello_result hello_read(struct hello_scan *scan, struct text input,
                                      struct hello *hello);
/* The SNI as it was sent, any bytes at all; empty if there was none. */
struct text hello_name(const struct hello *hello);

/*
 * Does the server open with a HelloRetryRequest? `input` is all that it has sent; 43 bytes
 * usually tell, and HELLO_RETRY_SIZE_MAX always do. PARSE_BAD only if its records are malformed.
 *
 * A retry lets the client send a second hello, with another name. To judge that too, a tunnel
 * forwards hello.size bytes and holds the rest until this answers. After a retry it passes what
 * the client sends next to hello_read, with a new scan that has `second` set.
 */
#define HELLO_RETRY_SIZE_MAX 256
MUST_USE enum parse_result hello_is_retry(struct text input, bool *retry);
