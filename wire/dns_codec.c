#include "wire/dns_codec.h"

#include "base/cursor.h"
#include "rules/host.h"

#include <string.h>

#define HEADER_SIZE 12
#define QUESTION_FIXED_SIZE 4
#define RECORD_FIXED_SIZE 12 /* with a pointer for its name */
#define OPT_SIZE 11
#define FLAG_RESPONSE 0x8000
#define FLAG_OPCODE 0x7800
#define FLAG_TRUNCATED 0x0200
#define FLAG_RECURSION_DESIRED 0x0100
#define FLAG_RECURSION_AVAILABLE 0x0080
#define FLAG_CHECKING_DISABLED 0x0010
#define LABEL_LENGTH_MAX 63
#define LABEL_POINTER 0xc0
#define TYPE_OPT 41
#define EDNS_PAYLOAD_SIZE 1232

/* Takes a name that may end in a pointer, which is not followed. */
static bool take_name(struct cursor *cursor, struct text *labels, bool *compressed)
{
    struct text start = cursor->rest;
    uint8_t length;
    do {
        if (!cursor_u8(cursor, &length))
            return false;
        *compressed = length >= LABEL_POINTER;
        if (*compressed ? !cursor_skip(cursor, 1)
                        : length > LABEL_LENGTH_MAX || !cursor_skip(cursor, length))
            return false;
    } while (length && !*compressed);
    *labels = text_head(start, start.length - cursor_left(cursor));
    return true;
}

/* No name precedes the question, so a pointer in it has nothing honest to point to. */
static bool read_question(struct cursor *cursor, struct dns_query *query)
{
    struct text labels;
    bool compressed;
    if (!take_name(cursor, &labels, &compressed) || compressed ||
        labels.length > sizeof query->labels || !cursor_u16(cursor, &query->type) ||
        !cursor_u16(cursor, &query->class))
        return false;
    memcpy(query->labels, labels.data, labels.length);
    query->labels_length = (uint8_t)labels.length;
    return true;
}

/* RFC 6891 section 6.1: at most one OPT, owned by the root. Other records are ignored. */
static enum dns_code read_record(struct cursor *cursor, struct dns_query *query)
{
    struct text owner;
    struct cursor content;
    bool compressed;
    uint16_t type, class;
    uint32_t ttl;
    if (!take_name(cursor, &owner, &compressed) || !cursor_u16(cursor, &type) ||
        !cursor_u16(cursor, &class) || !cursor_u32(cursor, &ttl) ||
        !cursor_vector(cursor, 2, &content))
        return DNS_FORMERR;
    if (type != TYPE_OPT)
        return DNS_NOERROR;
    if (query->edns || owner.length != 1)
        return DNS_FORMERR;
    query->edns = true;
    uint8_t version = (uint8_t)(ttl >> 16);
    return version == 0 ? DNS_NOERROR : DNS_BADVERS;
}

bool dns_query_parse(struct text packet, struct dns_query *query)
{
    *query = (struct dns_query){0};
    struct cursor cursor = cursor_over(packet);
    uint16_t questions, answers, authorities, additionals;
    if (!cursor_u16(&cursor, &query->id) || !cursor_u16(&cursor, &query->flags) ||
        !cursor_u16(&cursor, &questions) || !cursor_u16(&cursor, &answers) ||
        !cursor_u16(&cursor, &authorities) || !cursor_u16(&cursor, &additionals) ||
        query->flags & FLAG_RESPONSE)
        return false;
    if (query->flags & FLAG_OPCODE)
        query->fault = DNS_NOTIMP;
    else if (packet.length > DNS_QUERY_MAX || questions != 1 || !read_question(&cursor, query))
        query->fault = DNS_FORMERR;
    for (int left = answers + authorities + additionals; left && !query->fault; left--)
        query->fault = read_record(&cursor, query);
    return true;
}

static struct text labels_of(const struct dns_query *query)
{
    return (struct text){(const char *)query->labels, query->labels_length};
}

static void add_label_byte(struct dns_name *name, char byte)
{
    if (ascii_is_letter(byte) || ascii_is_digit(byte) || byte == '-' || byte == '_') {
        name->text[name->length++] = byte;
        return;
    }
    name->text[name->length++] = '\\';
    for (unsigned place = 100; place; place /= 10)
        name->text[name->length++] = (char)('0' + (uint8_t)byte / place % 10);
}

struct text dns_query_name(const struct dns_query *query, struct dns_name *name)
{
    struct cursor labels = cursor_over(labels_of(query)), label;
    name->length = 0;
    while (cursor_vector(&labels, 1, &label) && cursor_left(&label)) {
        if (name->length)
            name->text[name->length++] = '.';
        for (size_t i = 0; i < label.rest.length; i++)
            add_label_byte(name, label.rest.data[i]);
    }
    if (name->length == 0)
        name->text[name->length++] = '.';
    return (struct text){name->text, name->length};
}

static void write_opening(struct buffer *out, const struct dns_query *query, enum dns_code code,
                          uint16_t flags, uint16_t answers)
{
    unsigned echoed =
        query->flags & (FLAG_OPCODE | FLAG_RECURSION_DESIRED | FLAG_CHECKING_DISABLED);
    buffer_add_u16(out, query->id);
    buffer_add_u16(
        out, (uint16_t)(FLAG_RESPONSE | FLAG_RECURSION_AVAILABLE | echoed | flags | (code & 15)));
    buffer_add_u16(out, query->labels_length != 0);
    buffer_add_u16(out, answers);
    buffer_add_u16(out, 0);
    buffer_add_u16(out, query->edns);
    if (query->labels_length) {
        buffer_add(out, labels_of(query));
        buffer_add_u16(out, query->type);
        buffer_add_u16(out, query->class);
    }
}

/* RFC 6891 section 6.1.3: the upper bits of the code travel in the OPT record's TTL. */
static void write_edns(struct buffer *out, const struct dns_query *query, enum dns_code code)
{
    if (!query->edns)
        return;
    buffer_add_byte(out, 0);
    buffer_add_u16(out, TYPE_OPT);
    buffer_add_u16(out, EDNS_PAYLOAD_SIZE);
    buffer_add_u32(out, (uint32_t)code >> 4 << 24);
    buffer_add_u16(out, 0);
}

void dns_write_empty(struct buffer *out, const struct dns_query *query, enum dns_code code)
{
    write_opening(out, query, code, 0, 0);
    write_edns(out, query, code);
}

static void write_record(struct buffer *out, uint16_t type, uint32_t ttl, struct text data)
{
    buffer_add_u16(out, LABEL_POINTER << 8 | HEADER_SIZE);
    buffer_add_u16(out, type);
    buffer_add_u16(out, DNS_CLASS_IN);
    buffer_add_u32(out, ttl);
    buffer_add_u16(out, (uint16_t)data.length);
    buffer_add(out, data);
}

void dns_write_address(struct buffer *out, const struct dns_query *query,
                       const struct address *address, uint32_t ttl)
{
    INVARIANT(query->fault == DNS_NOERROR);
    write_opening(out, query, DNS_NOERROR, 0, 1);
    write_record(out, address->version == 4 ? DNS_TYPE_A : DNS_TYPE_AAAA, ttl,
                 (struct text){(const char *)address->bytes, address_size(address)});
    write_edns(out, query, DNS_NOERROR);
}

/* The size of the first `count` records' data. */
static size_t records_size(const struct dns_records *records, size_t count)
{
    return count ? records->ends[count - 1] : 0;
}

void dns_write_records(struct buffer *out, const struct dns_query *query,
                       const struct dns_records *records, uint32_t ttl, size_t size_max)
{
    INVARIANT(query->fault == DNS_NOERROR && records->count <= DNS_RECORDS_MAX);
    size_t size = HEADER_SIZE + query->labels_length + QUESTION_FIXED_SIZE +
                  (size_t)records->count * RECORD_FIXED_SIZE +
                  records_size(records, records->count) + (query->edns ? OPT_SIZE : 0);
    bool fits = size <= size_max;
    struct text data = {records->data, sizeof records->data};
    write_opening(out, query, DNS_NOERROR, fits ? 0 : FLAG_TRUNCATED, fits ? records->count : 0);
    for (size_t i = 0; fits && i < records->count; i++)
        write_record(out, records->type, ttl,
                     text_skip(text_head(data, records->ends[i]), records_size(records, i)));
    write_edns(out, query, DNS_NOERROR);
}

static bool records_append(struct dns_records *records, bool new_record, const struct buffer *data)
{
    size_t used = records_size(records, records->count), length = buffer_length(data);
    if (data->failed || length > sizeof records->data - used ||
        records->count == (new_record ? DNS_RECORDS_MAX : 0))
        return false;
    memcpy(&records->data[used], buffer_text(data).data, length);
    records->count += new_record;
    records->ends[records->count - 1] = (uint16_t)(used + length);
    return true;
}

/* RFC 2782: the target is never compressed. */
bool dns_records_add_srv(struct dns_records *records, uint16_t priority, uint16_t weight,
                         uint16_t port, struct text target)
{
    struct host host = {0};
    if (target.length && (!host_parse(target, &host) || host.address.version == 6))
        return false;
    CLEANUP(buffer_free) struct buffer data = BUFFER(DNS_ANSWER_MAX);
    buffer_add_u16(&data, priority);
    buffer_add_u16(&data, weight);
    buffer_add_u16(&data, port);
    for (struct text rest = host_text(&host); rest.length;) {
        struct text label = text_split(&rest, '.');
        buffer_add_byte(&data, (uint8_t)label.length);
        buffer_add(&data, label);
    }
    buffer_add_byte(&data, 0);
    return records_append(records, true, &data);
}

bool dns_records_add_txt(struct dns_records *records, bool new_record, struct text string)
{
    CLEANUP(buffer_free) struct buffer data = BUFFER(DNS_ANSWER_MAX);
    buffer_add_byte(&data, (uint8_t)string.length);
    buffer_add(&data, string);
    return string.length <= UINT8_MAX && records_append(records, new_record, &data);
}
