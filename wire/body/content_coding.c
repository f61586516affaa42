#include "wire/body/content_coding.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#define STEP_SIZE ((size_t)256 * 1024)
/* A deflate block can take 12 bytes, yield nothing, and cost a microsecond. */
#define DEFLATE_STEPS_MAX 100000
#define ZSTD_WINDOW_LOG_MAX 25
#define BAD_STREAM "the compressed body is damaged, incomplete, or followed by other data"

enum content_coding content_coding_of(const struct message *request)
{
    static const struct {
        const char *name;
        enum content_coding coding;
    } known[] = {{"identity", CODING_IDENTITY},
                 {"gzip", CODING_GZIP},
                 {"x-gzip", CODING_GZIP},
                 {"deflate", CODING_DEFLATE},
                 {"zstd", CODING_ZSTD}};
    const struct field *found = NULL;
    for (size_t i = 0; i < request->field_count; i++) {
        if (!text_equal_nocase(request->fields[i].name, TEXT("content-encoding")))
            continue;
        if (found)
            return CODING_UNKNOWN;
        found = &request->fields[i];
    }
    for (size_t i = 0; found && i < ARRAY_LENGTH(known); i++) {
        if (text_equal_nocase(found->value, text_of(known[i].name)))
            return known[i].coding;
    }
    return found ? CODING_UNKNOWN : CODING_IDENTITY;
}

static bool refuse_memory(struct body_reading *reading)
{
    reading->fault = HTTP_FAULT_MEMORY;
    return false;
}

/* Room for STEP_SIZE more bytes, or NULL. */
static char *reserve_step(struct body_reading *reading, struct buffer *content)
{
    /* The buffer doubles, and zstd keeps a window of up to the same size. */
    bool grows = content->capacity - buffer_length(content) < STEP_SIZE;
    if (grows && !reading_reserve(reading, 2 * buffer_length(content) + STEP_SIZE))
        return NULL;
    char *space = buffer_reserve(content, STEP_SIZE);
    if (!space)
        refuse_memory(reading);
    return space;
}

static bool commit_step(struct body_reading *reading, struct buffer *content, size_t count)
{
    buffer_commit(content, count);
    return buffer_length(content) <= BODY_SIZE_MAX ||
           reading_refuse(reading, 413, BODY_TOO_LARGE " once decompressed");
}

static void inflater_free(z_stream *stream)
{
    inflateEnd(stream);
}

static bool decode_zlib(struct body_reading *reading, bool is_gzip, struct text encoded,
                        struct buffer *content)
{
    CLEANUP(inflater_free)
    z_stream stream = {.next_in = (const Bytef *)encoded.data, .avail_in = (uInt)encoded.length};
    int result = inflateInit2(&stream, MAX_WBITS + (is_gzip ? 16 : 0));
    for (size_t steps = 0; result == Z_OK; steps++) {
        if (steps == DEFLATE_STEPS_MAX)
            return reading_refuse(reading, 413, "the compressed body has too many blocks");
        stream.next_out = (Bytef *)reserve_step(reading, content);
        stream.avail_out = STEP_SIZE;
        if (!stream.next_out)
            return false;
        result = inflate(&stream, Z_BLOCK);
        if (!commit_step(reading, content, STEP_SIZE - stream.avail_out))
            return false;
    }
    if (result == Z_MEM_ERROR)
        return refuse_memory(reading);
    return (result == Z_STREAM_END && stream.avail_in == 0) ||
           reading_refuse(reading, 400, BAD_STREAM);
}

static void zstd_free(ZSTD_DCtx **context)
{
    ZSTD_freeDCtx(*context);
}

static bool decode_zstd(struct body_reading *reading, struct text encoded, struct buffer *content)
{
    /* The library also takes skippable frames and the formats of its early releases. */
    if (!text_starts(encoded, TEXT("\x28\xb5\x2f\xfd")))
        return reading_refuse(reading, 400, BAD_STREAM);
    CLEANUP(zstd_free) ZSTD_DCtx *context = ZSTD_createDCtx();
    if (!context)
        return refuse_memory(reading);
    ZSTD_inBuffer in = {encoded.data, encoded.length, 0};
    size_t result = ZSTD_DCtx_setParameter(context, ZSTD_d_windowLogMax, ZSTD_WINDOW_LOG_MAX);
    while (!ZSTD_isError(result)) {
        ZSTD_outBuffer out = {reserve_step(reading, content), STEP_SIZE, 0};
        if (!out.dst)
            return false;
        result = ZSTD_decompressStream(context, &out, &in);
        if (!commit_step(reading, content, out.pos))
            return false;
        if (result == 0 || (in.pos == in.size && out.pos < out.size))
            break;
    }
    if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation)
        return refuse_memory(reading);
    return (result == 0 && in.pos == in.size) || reading_refuse(reading, 400, BAD_STREAM);
}

bool content_decode(struct body_reading *reading, enum content_coding coding, struct text encoded,
                    struct buffer *content)
{
    *content = BUFFER(BODY_SIZE_MAX + STEP_SIZE);
    return coding == CODING_ZSTD ? decode_zstd(reading, encoded, content)
                                 : decode_zlib(reading, coding == CODING_GZIP, encoded, content);
}
