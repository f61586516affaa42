#include "proxy/exchange/reply_filter.h"

#include "proxy/exchange/body.h"
#include "wire/http/range.h"
#include "wire/http/syntax.h"
#include "wire/scrub_websocket.h"

#include <stdlib.h>
#include <string.h>
#define ZLIB_CONST
#include <zlib.h>

#define DECODED_PIECE (16 * 1024)
#define GZIP_OR_ZLIB_WINDOW (MAX_WBITS + 32)

struct decoder {
    z_stream stream;
    struct buffer input;
    bool is_complete; /* at the end of a gzip member, which another may follow */
    bool has_more;    /* zlib may have output for input that it has already taken */
};

struct reply_filter {
    struct secrets *const *secrets;
    uint64_t serial; /* of the store that the scrubber is set up for */
    struct destination to;
    struct host named;
    struct scrubber scrubber;
    struct buffer scrubbed; /* names */

    /* The range that the client asked for, if `margin` is not 0. */
    struct byte_range range;
    uint64_t margin;
    struct range_string wider_range;
    bool cuts;
    uint64_t to_skip, to_keep;

    struct decoder *decoder;
    struct websocket_scrubber *websocket;
    bool has_refused, has_ended;
};

static uint64_t scrubbed_at(const struct secrets *secrets, struct destination to,
                            const struct host *named)
{
    uint64_t mask = secrets_for_host(secrets, &to);
    if (named->length && !host_equal(named, &to.host)) {
        to.host = *named;
        mask |= secrets_for_host(secrets, &to);
    }
    for (size_t i = 0; i < secrets->count; i++)
        mask &= ~((uint64_t)!secrets->all[i].secret.scrub << i);
    return mask;
}

static struct scrubber *current_scrubber(struct reply_filter *filter)
{
    const struct secrets *secrets = *filter->secrets;
    if (filter->serial != secrets->serial) {
        filter->serial = secrets->serial;
        filter->scrubber.patterns = secrets->patterns;
        filter->scrubber.owners = scrubbed_at(secrets, filter->to, &filter->named);
    }
    return &filter->scrubber;
}

/* A bit means another secret once the store has been replaced, so names are kept instead. */
static void note_found(struct reply_filter *filter)
{
    if (filter->scrubber.found)
        secrets_add_names(*filter->secrets, filter->scrubber.found, &filter->scrubbed);
    filter->scrubber.found = 0;
}

bool reply_filter_new(struct reply_filter **filter, struct secrets *const *secrets,
                      const struct destination *to, const struct host *named)
{
    uint64_t owners = scrubbed_at(*secrets, *to, named);
    *filter = owners ? malloc(sizeof **filter) : NULL;
    if (*filter)
        **filter =
            (struct reply_filter){.secrets = secrets,
                                  .serial = (*secrets)->serial,
                                  .to = *to,
                                  .named = *named,
                                  .scrubber = {.patterns = (*secrets)->patterns, .owners = owners},
                                  .scrubbed = BUFFER(SECRET_NAMES_MAX)};
    return *filter || !owners;
}

void reply_filter_free(struct reply_filter *filter)
{
    if (!filter)
        return;
    if (filter->decoder) {
        inflateEnd(&filter->decoder->stream);
        buffer_free(&filter->decoder->input);
    }
    if (filter->websocket)
        websocket_scrubber_free(filter->websocket);
    scrubber_free(&filter->scrubber);
    buffer_free(&filter->scrubbed);
    free(filter->decoder);
    free(filter->websocket);
    free(filter);
}

static bool is_named(const struct field *field, const char *name)
{
    return text_equal_nocase(field->name, text_of(name));
}

static bool counts_bytes(struct text header)
{
    return text_starts_nocase(header, TEXT("bytes"));
}

/* False if the header must go, so that the origin sends the whole content. */
static bool widen_range(struct reply_filter *filter, struct field *field)
{
    if (filter->margin || !byte_range_parse(field->value, &filter->range))
        return false;
    filter->margin = scrub_patterns_longest(current_scrubber(filter)->patterns) + 1;
    filter->wider_range = byte_range_widen(filter->range, filter->margin);
    field->value = text_of(filter->wider_range.text);
    return true;
}

void reply_filter_request(struct reply_filter *filter, struct outgoing_head *head)
{
    size_t kept = 0;
    filter->margin = 0;
    for (size_t i = 0; i < head->message.field_count; i++) {
        struct field field = head->fields[i];
        if (is_named(&field, "accept-encoding") || is_named(&field, "grpc-accept-encoding") ||
            is_named(&field, "connect-accept-encoding"))
            field.value = TEXT("identity");
        else if (is_named(&field, "accept-charset") ||
                 is_named(&field, "sec-websocket-extensions") ||
                 (is_named(&field, "range") && counts_bytes(field.value) &&
                  !widen_range(filter, &field)))
            continue;
        head->fields[kept++] = field;
    }
    head->message.field_count = kept;
}

/* A message owns its text, so it can be changed in place. The mask is legal in any part of it. */
static void overwrite(struct reply_filter *filter, struct text text)
{
    scrubber_overwrite(current_scrubber(filter), (char *)text.data, text.length);
}

void reply_filter_fields(struct reply_filter *filter, struct message *message)
{
    overwrite(filter, message->phrase);
    overwrite(filter, message->keep_alive);
    for (size_t i = 0; i < message->field_count; i++) {
        overwrite(filter, message->fields[i].name);
        overwrite(filter, message->fields[i].value);
    }
    note_found(filter);
}

/* How many codings other than `identity` the headers of this name list. *last is the last. */
static size_t count_codings(const struct message *response, const char *name, struct text *last)
{
    size_t count = 0;
    for (size_t i = 0; i < response->field_count; i++) {
        struct text list =
            is_named(&response->fields[i], name) ? response->fields[i].value : (struct text){0};
        while (list.length) {
            struct text coding = syntax_list_next(&list);
            if (coding.length && !text_equal_nocase(coding, TEXT("identity"))) {
                *last = coding;
                count++;
            }
        }
    }
    return count;
}

static bool refuse(struct reply_filter *filter, const char *why, struct error *error)
{
    filter->has_refused = true;
    return error_set(error,
                     "the reply cannot be searched for a secret's value, since %s; to accept it, "
                     "give the secret `scrub: false`",
                     why);
}

static bool start_decoder(struct reply_filter *filter, struct message *response,
                          struct error *error)
{
    static const char *const outdated[] = {"content-encoding", "content-md5", "content-digest",
                                           "repr-digest", "digest"};
    struct text coding = {0};
    if (!message_has_body(response))
        return true;
    if (count_codings(response, "grpc-encoding", &coding) ||
        count_codings(response, "connect-content-encoding", &coding))
        return refuse(filter, "its messages are compressed", error);
    size_t count = count_codings(response, "content-encoding", &coding);
    if (count == 0)
        return true;
    if (filter->cuts)
        return refuse(filter, "it is a range of compressed content", error);
    if (count > 1 ||
        !(text_equal_nocase(coding, TEXT("gzip")) || text_equal_nocase(coding, TEXT("x-gzip")) ||
          text_equal_nocase(coding, TEXT("deflate"))))
        return refuse(filter, "its Content-Encoding is neither gzip nor deflate", error);
    filter->decoder = calloc(1, sizeof *filter->decoder);
    if (!filter->decoder || inflateInit2(&filter->decoder->stream, GZIP_OR_ZLIB_WINDOW) != Z_OK)
        return error_memory(error);
    filter->decoder->input = BUFFER(BODY_WINDOW_MAX + BODY_WINDOW_MAX / 4);
    filter->decoder->is_complete = true;
    for (size_t i = 0; i < ARRAY_LENGTH(outdated); i++)
        message_remove_named(response, text_of(outdated[i]));
    response->has_length = false;
    response->framing = response->framing == FRAMING_LENGTH ? FRAMING_STREAM : response->framing;
    return true;
}

/* Some origins send a range with the status 200. */
static bool is_range(const struct reply_filter *filter, const struct message *response,
                     const struct field *header)
{
    struct content_range received;
    /* Some APIs count rows or items with these headers. */
    if (response->status == 206)
        return !header || filter->margin || counts_bytes(header->value);
    return response->status == 200 && filter->margin && header && counts_bytes(header->value) &&
           !(content_range_parse(header->value, &received) && received.first == 0 &&
             received.last + 1 == received.total);
}

static bool start_cut(struct reply_filter *filter, struct message *response, struct error *error)
{
    const struct field *header = message_find(response, TEXT("content-range"));
    struct content_range received, kept;
    if (!is_range(filter, response, header))
        return true;
    if (!filter->margin || !header || !content_range_parse(header->value, &received))
        return refuse(filter, "it is not the range that was asked for", error);
    enum range_cut cut = content_range_cut(received, filter->range, filter->margin, &kept);
    if (cut == RANGE_UNSAFE ||
        (response->has_length && response->length != received.last - received.first + 1))
        return refuse(filter, "it is not the range that was asked for", error);
    filter->cuts = true;
    filter->to_skip = cut == RANGE_SAFE ? kept.first - received.first : 0;
    filter->to_keep = cut == RANGE_SAFE ? kept.last - kept.first + 1 : 0;
    response->length = filter->to_keep;
    if (cut == RANGE_UNSATISFIABLE) {
        response->status = 416;
        response->phrase = (struct text){0};
    }
    message_remove_named(response, TEXT("content-md5"));
    message_remove_named(response, TEXT("content-digest"));
    message_remove_named(response, TEXT("content-range"));
    return message_add(response, TEXT("Content-Range"), text_of(content_range_format(kept).text)) ||
           error_memory(error);
}

bool reply_filter_start(struct reply_filter *filter, struct message *response, struct error *error)
{
    /* Without the handshake of RFC 6455 there are no frames to expect, only bytes. */
    if (response->status == 101 && text_equal_nocase(response->upgrade, TEXT("websocket")) &&
        message_find(response, TEXT("sec-websocket-accept")))
        return (filter->websocket = calloc(1, sizeof *filter->websocket)) || error_memory(error);
    const struct field *type = message_find(response, TEXT("content-type"));
    filter->scrubber.eager = response->status == 101 ||
                             (type && text_starts_nocase(type->value, TEXT("application/grpc")));
    return response->status == 101 ||
           (start_cut(filter, response, error) && start_decoder(filter, response, error));
}

/* Removes the margins of a range from what follows the first `before` bytes of `out`. */
static void cut_margins(struct reply_filter *filter, struct buffer *out, size_t before)
{
    struct text added = text_skip(buffer_text(out), before);
    size_t skipped = filter->to_skip < added.length ? (size_t)filter->to_skip : added.length;
    size_t kept =
        filter->to_keep < added.length - skipped ? (size_t)filter->to_keep : added.length - skipped;
    if (skipped && kept)
        memmove((char *)added.data, added.data + skipped, kept);
    buffer_truncate(out, before + kept);
    filter->to_skip -= skipped;
    filter->to_keep -= kept;
}

static bool decode(struct reply_filter *filter, struct buffer *out)
{
    struct decoder *decoder = filter->decoder;
    z_stream *stream = &decoder->stream;
    char piece[DECODED_PIECE];
    while ((buffer_length(&decoder->input) || decoder->has_more) && !out->failed &&
           buffer_length(out) < CONN_WINDOW) {
        struct text input = buffer_text(&decoder->input);
        if (decoder->is_complete && inflateReset(stream) != Z_OK)
            return false;
        stream->next_in = (const Bytef *)input.data;
        stream->avail_in = (uInt)input.length;
        stream->next_out = (Bytef *)piece;
        stream->avail_out = sizeof piece;
        int result = inflate(stream, Z_NO_FLUSH);
        if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
            return false;
        decoder->is_complete = result == Z_STREAM_END;
        decoder->has_more = !decoder->is_complete && stream->avail_out == 0;
        buffer_consume(&decoder->input, input.length - stream->avail_in);
        scrubber_add(&filter->scrubber, (struct text){piece, sizeof piece - stream->avail_out},
                     false, out);
    }
    buffer_release_if_empty(&decoder->input);
    return true;
}

static bool add_compressed(struct reply_filter *filter, struct text input, bool ended,
                           struct buffer *out)
{
    struct decoder *decoder = filter->decoder;
    buffer_add(&decoder->input, input);
    if (decoder->input.failed || !decode(filter, out))
        return false;
    filter->has_ended = ended && !buffer_length(&decoder->input) && !decoder->has_more;
    if (filter->has_ended && decoder->is_complete)
        scrubber_add(&filter->scrubber, (struct text){0}, true, out);
    return !filter->has_ended || decoder->is_complete;
}

static bool add_plain(struct reply_filter *filter, struct text input, bool ended,
                      struct buffer *out)
{
    size_t before = buffer_length(out);
    filter->has_ended = ended;
    scrubber_add(&filter->scrubber, input, ended, out);
    if (filter->cuts && !out->failed)
        cut_margins(filter, out, before);
    return !(ended && filter->to_keep);
}

bool reply_filter_add(struct reply_filter *filter, struct text input, bool ended,
                      struct buffer *out)
{
    if (filter->has_ended || (!input.length && !ended && !filter->decoder))
        return true;
    struct scrubber *scrubber = current_scrubber(filter);
    bool added = filter->websocket ? websocket_scrubber_add(filter->websocket, scrubber, input, out)
                 : filter->decoder ? add_compressed(filter, input, ended, out)
                                   : add_plain(filter, input, ended, out);
    note_found(filter);
    filter->has_refused |= !added;
    return added && !out->failed;
}

size_t reply_filter_backlog(const struct reply_filter *filter)
{
    return filter->decoder ? buffer_length(&filter->decoder->input) : 0;
}

bool reply_filter_has_refused(const struct reply_filter *filter)
{
    return filter->has_refused;
}

const char *reply_filter_scrubbed(struct reply_filter *filter)
{
    return buffer_length(&filter->scrubbed) ? buffer_string(&filter->scrubbed) : NULL;
}
