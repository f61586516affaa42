/*
 * The one form of an HTTP request or response head, whichever version carried it. Headers that say
 * where a message goes, how long it is, or what happens to the connection are not kept in `fields`.
 * The parsers turn them into members, and the writers make them again from those members, so an
 * origin reads exactly what was judged.
 */
#pragma once

#include "base/buffer.h"

#define MESSAGE_HEAD_MAX (64 * 1024)
#define MESSAGE_FIELDS_MAX 256

struct field {
    struct text name, value;
};

enum framing {
    FRAMING_NONE,     /* no body follows */
    FRAMING_LENGTH,   /* `length` bytes follow; perhaps none */
    FRAMING_STREAM,   /* chunks, or HTTP/2 frames of no declared length */
    FRAMING_TO_CLOSE, /* an HTTP/1 response that ends with its connection */
};

/* A zeroed message is empty. It owns all its text, which stays put until message_free. */
struct message {
    struct text method;
    struct text scheme;    /* "http" or "https" from absolute-form or :scheme, else empty */
    struct text authority; /* from the target, :authority or Host, which must agree; may be empty */
    struct text target;    /* "/path?query", or "*" for OPTIONS; empty for CONNECT */
    struct text phrase;
    struct text upgrade;    /* the protocol asked for or (101) switched to; never a kind of HTTP */
    struct text keep_alive; /* a response's Keep-Alive header */
    struct text removed; /* the name of a request header that is not forwarded, if there is one */
    uint64_t length;
    unsigned status;  /* 0 in a request */
    unsigned version; /* 10, 11 or 20 */
    enum framing framing;
    bool has_length;       /* there is a Content-Length to send, also where no body follows */
    bool closes;           /* the sender will not use the connection again */
    bool websocket;        /* `upgrade` is WebSocket */
    bool accepts_trailers; /* TE: trailers */
    struct field *fields;  /* end-to-end fields only, in order and spelled as they came */
    size_t field_count;
    struct message_storage *storage;
};

void message_free(struct message *message);
/*
 * Copies. Fails on a name or value that is not legal, past a limit, or out of memory. Host,
 * Content-Length, Transfer-Encoding and Connection cannot be added: the writers make them.
 */
MUST_USE bool message_add(struct message *message, struct text name, struct text value);
void message_remove(struct message *message, size_t index);
/* Removes every field of that name in any case. Returns whether there was one. */
bool message_remove_named(struct message *message, struct text name);
/* The first field of that name in any case, or NULL. */
const struct field *message_find(const struct message *message, struct text name);
/* The target without its query. */
struct text message_path(const struct message *message);
/* May any content follow this head? */
bool message_has_body(const struct message *message);

/* Why a message was refused. */
struct http_fault {
    unsigned status;    /* for a request: 400, 414, 431, 501, 505, or 503 without memory */
    const char *detail; /* a constant, fit for the log and the reply */
};

#define HTTP_FAULT_MEMORY ((struct http_fault){503, "the proxy is out of memory"})

/* The rest is for the parsers in this folder. */

/* `size` bytes that last as long as the message, or NULL. */
MUST_USE void *arena_reserve(struct message *message, size_t size);
/* Makes *text a copy that lasts as long as the message. */
MUST_USE bool arena_keep(struct message *message, struct text *text);
/* Counts `size` bytes toward MESSAGE_HEAD_MAX. */
MUST_USE bool arena_charge(struct message *message, size_t size, struct http_fault *fault);
/* Adds a field whose text is legal, and is already stored in the message. */
MUST_USE bool arena_append(struct message *message, struct field field, struct http_fault *fault);
/* The size that a field counts for: that of its line in HTTP/1. */
size_t arena_field_size(struct field field);

/* These fill in the fault and return false. */
bool http_refuse(struct http_fault *fault, unsigned status, const char *detail);
bool http_refuse_memory(struct http_fault *fault);
