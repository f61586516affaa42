/*
 * Records are only counted as they arrive. The hello is parsed once, when it is whole, and is
 * copied only if it came in several records.
 */
#include "wire/client_hello.h"

#include <string.h>

#define RECORD_CHANGE_CIPHER_SPEC 20
#define RECORD_ALERT 21
#define RECORD_HANDSHAKE 22
#define RECORD_APPLICATION_DATA 23
#define RECORD_VERSION_MAJOR 3
#define RECORD_HEADER_SIZE 5
#define RECORD_PLAIN_MAX 16384

#define HANDSHAKE_CLIENT_HELLO 1
#define HANDSHAKE_SERVER_HELLO 2
#define HANDSHAKE_HEADER_SIZE 4
#define VERSION_SIZE 2
#define RANDOM_SIZE 32

#define EXTENSION_SERVER_NAME 0
#define EXTENSION_ALPN 16
#define EXTENSION_ENCRYPTED_CLIENT_HELLO 0xfe0d
#define EXTENSION_ENCRYPTED_SERVER_NAME 0xffce
#define NAME_TYPE_HOST 0

struct tls_record {
    uint8_t type;
    uint16_t length;
    struct text content; /* as much as has arrived */
};

/* RFC 8446 section 5.1. PARSE_DONE once the header is whole. */
static enum parse_result take_record(struct cursor *input, struct tls_record *record)
{
    uint8_t major;
    if (!cursor_u8(input, &record->type) || !cursor_u8(input, &major))
        return PARSE_MORE;
    if (major != RECORD_VERSION_MAJOR)
        return PARSE_BAD;
    if (!cursor_skip(input, 1) || !cursor_u16(input, &record->length))
        return PARSE_MORE;
    INVARIANT(cursor_bytes(input, size_min(record->length, cursor_left(input)), &record->content));
    return record->length ? PARSE_DONE : PARSE_BAD;
}

static enum hello_result refuse(struct hello *hello, const char *fault)
{
    hello->fault = fault;
    return HELLO_BAD;
}

/* RFC 6066 section 3. With two names, we and the server might each read a different one. */
static enum hello_result read_server_name(struct cursor extension, struct hello *hello)
{
    struct cursor names, name;
    uint8_t type;
    if (hello->name_length)
        return refuse(hello, "the hello has two server name extensions");
    if (!cursor_vector(&extension, 2, &names) || cursor_left(&extension) ||
        !cursor_u8(&names, &type) || type != NAME_TYPE_HOST || !cursor_vector(&names, 2, &name) ||
        cursor_left(&name) == 0 || cursor_left(&name) > sizeof hello->name)
        return refuse(hello, "the hello's server name is malformed");
    if (cursor_left(&names))
        return refuse(hello, "the hello has several server names");
    hello->name_length = (uint8_t)cursor_left(&name);
    memcpy(hello->name, name.rest.data, hello->name_length);
    return HELLO_DONE;
}

/* RFC 7301 section 3.1. No verdict depends on it, so a malformed one is left to the server. */
static void read_protocols(struct cursor extension, struct hello *hello)
{
    struct cursor names, name;
    if (!cursor_vector(&extension, 2, &names))
        return;
    while (cursor_vector(&names, 1, &name)) {
        hello->offers_http1 |= text_equal(name.rest, TEXT("http/1.1"));
        hello->offers_http2 |= text_equal(name.rest, TEXT("h2"));
    }
}

static enum hello_result read_extensions(struct cursor extensions, struct hello *hello)
{
    while (cursor_left(&extensions)) {
        uint16_t type;
        struct cursor extension;
        if (!cursor_u16(&extensions, &type) || !cursor_vector(&extensions, 2, &extension))
            return refuse(hello, "the hello's extensions are malformed");
        if (type == EXTENSION_SERVER_NAME && read_server_name(extension, hello) == HELLO_BAD)
            return HELLO_BAD;
        if (type == EXTENSION_ALPN)
            read_protocols(extension, hello);
        if (type == EXTENSION_ENCRYPTED_CLIENT_HELLO || type == EXTENSION_ENCRYPTED_SERVER_NAME)
            hello->ech = true;
    }
    return HELLO_DONE;
}

/* RFC 8446 section 4.1.2. Before TLS 1.3 the extensions could be left out altogether. */
static enum hello_result read_message(struct text message, struct hello *hello)
{
    struct cursor cursor = cursor_over(message), session, ciphers, compressions, extensions;
    if (!cursor_skip(&cursor, HANDSHAKE_HEADER_SIZE + VERSION_SIZE + RANDOM_SIZE) ||
        !cursor_vector(&cursor, 1, &session) || !cursor_vector(&cursor, 2, &ciphers) ||
        !cursor_vector(&cursor, 1, &compressions))
        return refuse(hello, "the hello is malformed");
    if (cursor_left(&cursor) == 0)
        return HELLO_DONE;
    if (!cursor_vector(&cursor, 2, &extensions) || cursor_left(&cursor))
        return refuse(hello, "the hello's extensions are malformed");
    return read_extensions(extensions, hello);
}

static enum hello_result read_scattered(struct text records, struct hello *hello)
{
    /* On the stack, so that a hello is never refused for lack of memory. */
    char message[HELLO_SIZE_MAX], *end = message;
    INVARIANT(records.length <= sizeof message);
    struct cursor cursor = cursor_over(records);
    struct tls_record record;
    while (take_record(&cursor, &record) == PARSE_DONE)
        if (record.type == RECORD_HANDSHAKE)
            end = mempcpy(end, record.content.data, record.content.length);
    return read_message((struct text){message, (size_t)(end - message)}, hello);
}

/* Counts a whole record. HELLO_DONE if the hello ends with it. */
static enum hello_result count_record(struct hello_scan *scan, const struct tls_record *record,
                                      struct hello *hello)
{
    scan->offset += RECORD_HEADER_SIZE + record->length;
    /* RFC 8446 sections 4.2.10 and D.4: what may come between the two hellos. */
    if (scan->second && scan->gathered == 0 &&
        (record->type == RECORD_CHANGE_CIPHER_SPEC || record->type == RECORD_APPLICATION_DATA))
        return HELLO_MORE;
    if (record->type != RECORD_HANDSHAKE || record->length > RECORD_PLAIN_MAX)
        return refuse(hello, "a record is too long, or is no part of a hello");
    for (size_t i = 0; i < record->length && scan->gathered + i < HANDSHAKE_HEADER_SIZE; i++)
        scan->header = scan->header << 8 | (uint8_t)record->content.data[i];
    scan->gathered += record->length;
    if (scan->gathered < HANDSHAKE_HEADER_SIZE)
        return HELLO_MORE;
    uint32_t size = HANDSHAKE_HEADER_SIZE + (scan->header & 0xffffff);
    if (scan->header >> 24 != HANDSHAKE_CLIENT_HELLO)
        return refuse(hello, "the handshake does not start with a ClientHello");
    if (size > HELLO_SIZE_MAX)
        return refuse(hello, "the hello is longer than 64 KiB");
    /* RFC 8446 section 5.1: a hello ends with its record, so nothing can hide behind it. */
    if (scan->gathered > size)
        return refuse(hello, "the hello's last record holds something more");
    return scan->gathered == size ? HELLO_DONE : HELLO_MORE;
}

static bool could_be_tls(struct text input)
{
    const char opening[] = {RECORD_HANDSHAKE, RECORD_VERSION_MAJOR};
    return text_starts((struct text){opening, sizeof opening}, text_head(input, sizeof opening));
}

enum hello_result hello_read(struct hello_scan *scan, struct text input, struct hello *hello)
{
    *hello = (struct hello){0};
    if (!scan->second && !could_be_tls(input))
        return HELLO_NOT_TLS;
    input = text_head(input, HELLO_SIZE_MAX);
    struct cursor cursor = cursor_over(text_skip(input, scan->offset));
    struct tls_record record;
    enum parse_result framed;
    while ((framed = take_record(&cursor, &record)) == PARSE_DONE &&
           record.content.length == record.length) {
        struct hello_scan ahead = *scan;
        enum hello_result result = count_record(&ahead, &record, hello);
        if (result == HELLO_BAD)
            return result;
        if (result == HELLO_DONE) {
            hello->size = ahead.offset;
            return scan->gathered ? read_scattered(text_head(input, hello->size), hello)
                                  : read_message(record.content, hello);
        }
        *scan = ahead;
    }
    if (framed == PARSE_BAD)
        return refuse(hello, "a record is malformed");
    if (input.length == HELLO_SIZE_MAX)
        return refuse(hello, "the hello is longer than 64 KiB");
    return HELLO_MORE;
}

struct text hello_name(const struct hello *hello)
{
    return (struct text){hello->name, hello->name_length};
}

enum parse_result hello_is_retry(struct text input, bool *retry)
{
    /* RFC 8446 section 4.1.3: a retry is a ServerHello with this for its random. */
    const struct text retry_random =
        TEXT("\xcf\x21\xad\x74\xe5\x9a\x61\x11\xbe\x1d\x8c\x02\x1e\x65\xb8\x91"
             "\xc2\xa2\x11\x16\x7a\xbb\x8c\x5e\x07\x9e\x09\xe2\xc8\xa8\x33\x9c");
    char opening[HANDSHAKE_HEADER_SIZE + VERSION_SIZE + RANDOM_SIZE];
    struct cursor cursor = cursor_over(input);
    *retry = false;
    for (size_t gathered = 0; gathered < sizeof opening;) {
        struct tls_record record;
        enum parse_result framed = take_record(&cursor, &record);
        if (framed != PARSE_DONE)
            return framed;
        if (record.type != RECORD_HANDSHAKE)
            return record.type == RECORD_ALERT ? PARSE_DONE : PARSE_BAD;
        struct text part = text_head(record.content, sizeof opening - gathered);
        memcpy(opening + gathered, part.data, part.length);
        gathered += part.length;
    }
    *retry = opening[0] == HANDSHAKE_SERVER_HELLO &&
             text_ends((struct text){opening, sizeof opening}, retry_random);
    return PARSE_DONE;
}
