/*
 * The packets of a push, up to the first flush:
 *
 *   "shallow OID"...                     PUSH_START
 *   "OLD NEW REF" NUL CAPABILITIES       PUSH_START
 *   "OLD NEW REF"...                     PUSH_COMMANDS
 *
 * or, for a signed push, after the shallow lines:
 *
 *   "push-cert" NUL CAPABILITIES         PUSH_START
 *   header lines, then an empty line     PUSH_CERTIFICATE_HEAD
 *   "OLD NEW REF"...                     PUSH_CERTIFICATE_COMMANDS
 *   "-----BEGIN ", and the signature     PUSH_CERTIFICATE_SIGNATURE
 *   "push-cert-end"                      PUSH_CERTIFICATE_END
 *
 * Servers accept more than this, each in its own way, so only what git itself sends is passed. git
 * joins a certificate's packets before it looks for lines, so each packet must be one whole line.
 */
#include "wire/body/git_push.h"

#define PACKET_LENGTH_MAX 65520
#define LENGTH_SIZE 4
#define EXPLANATION_MAX 4096
#define NOT_A_PUSH "the body is not a git push as git sends one"

static bool is_object_id(struct text id)
{
    for (size_t i = 0; i < id.length; i++) {
        if (!ascii_is_digit(id.data[i]) && !(id.data[i] >= 'a' && id.data[i] <= 'f'))
            return false;
    }
    return id.length == 40 || id.length == 64;
}

static bool is_all_zeros(struct text id)
{
    while (id.length > 0 && id.data[0] == '0')
        id = text_skip(id, 1);
    return id.length == 0;
}

static bool read_command(struct body_reading *reading, struct text line)
{
    struct text old = text_split(&line, ' ');
    struct text new = text_split(&line, ' ');
    if (!is_object_id(old) || !is_object_id(new) || old.length != new.length)
        return reading_refuse(reading, 400, NOT_A_PUSH);
    return reading_add_action(reading, is_all_zeros(new) ? ACTION_DELETE_REF : ACTION_UPDATE_REF,
                              line);
}

static bool read_first(struct body_reading *reading, struct text line)
{
    if (text_starts(line, TEXT("shallow ")))
        return is_object_id(text_skip(line, sizeof "shallow " - 1)) ||
               reading_refuse(reading, 400, NOT_A_PUSH);
    struct text command = text_split(&line, '\0');
    if (text_has(line, '\0'))
        return reading_refuse(reading, 400, NOT_A_PUSH);
    while (line.length > 0) {
        struct text capability = text_split(&line, ' ');
        reading->wants_report |= text_is_among(capability, "report-status report-status-v2");
        reading->wants_sideband |= text_equal(capability, TEXT("side-band-64k"));
    }
    bool is_signed = text_equal(command, TEXT("push-cert"));
    reading->push_state = is_signed ? PUSH_CERTIFICATE_HEAD : PUSH_COMMANDS;
    return is_signed || read_command(reading, command);
}

static bool read_certificate_line(struct body_reading *reading, struct text line)
{
    struct text first_word = text_head(line, text_find(line, ' '));
    bool starts_signature = text_equal(first_word, TEXT("-----BEGIN"));
    if (text_has(line, '\0'))
        return reading_refuse(reading, 400, NOT_A_PUSH);
    if (reading->push_state == PUSH_CERTIFICATE_HEAD) {
        if (line.length == 0)
            reading->push_state = PUSH_CERTIFICATE_COMMANDS;
        return line.length == 0 ||
               text_is_among(first_word, "certificate pusher pushee nonce push-option") ||
               reading_refuse(reading, 400, NOT_A_PUSH);
    }
    if (reading->push_state == PUSH_CERTIFICATE_COMMANDS) {
        if (starts_signature)
            reading->push_state = PUSH_CERTIFICATE_SIGNATURE;
        return starts_signature || read_command(reading, line);
    }
    if (text_equal(line, TEXT("push-cert-end")))
        reading->push_state = PUSH_CERTIFICATE_END;
    /* git takes all before the last line that starts a signature for commands. */
    return (!starts_signature && text_find_text(line, TEXT(" refs/")) == line.length) ||
           reading_refuse(reading, 400, NOT_A_PUSH);
}

static bool read_packet(struct body_reading *reading, struct text line)
{
    bool has_newline = text_ends(line, TEXT("\n"));
    line.length -= has_newline;
    if (text_has(line, '\n'))
        return reading_refuse(reading, 400, NOT_A_PUSH);
    if (reading->push_state == PUSH_START)
        return read_first(reading, line);
    if (reading->push_state == PUSH_COMMANDS)
        return read_command(reading, line);
    return has_newline && reading->push_state != PUSH_CERTIFICATE_END
               ? read_certificate_line(reading, line)
               : reading_refuse(reading, 400, NOT_A_PUSH);
}

static enum parse_result refuse(struct body_reading *reading)
{
    reading_refuse(reading, 400, NOT_A_PUSH);
    return PARSE_BAD;
}

/* git sends a flush with no command before a large push, to learn if it needs credentials. */
static enum parse_result read_flush(struct body_reading *reading, struct text rest, bool ended)
{
    if (reading->push_state == PUSH_START)
        return rest.length > 0 ? refuse(reading) : ended ? PARSE_DONE : PARSE_MORE;
    bool is_complete =
        reading->push_state == PUSH_COMMANDS || reading->push_state == PUSH_CERTIFICATE_END;
    return is_complete && reading->action_count > 0 ? PARSE_DONE : refuse(reading);
}

enum parse_result git_push_read(struct body_reading *reading, struct text bytes, bool ended)
{
    struct cursor cursor = cursor_over(text_skip(bytes, reading->push_offset));
    for (struct text digits, line; cursor_bytes(&cursor, LENGTH_SIZE, &digits);) {
        size_t length = 0;
        for (size_t i = 0; i < LENGTH_SIZE; i++) {
            int digit = ascii_hex_value(digits.data[i]);
            if (digit < 0)
                return refuse(reading);
            length = length * 16 + (size_t)digit;
        }
        if (length == 0)
            return read_flush(reading, cursor.rest, ended);
        if (length <= LENGTH_SIZE || length > PACKET_LENGTH_MAX)
            return refuse(reading);
        if (!cursor_bytes(&cursor, length - LENGTH_SIZE, &line))
            break;
        if (!read_packet(reading, line))
            return PARSE_BAD;
        reading->push_offset += length;
    }
    return ended ? refuse(reading) : PARSE_MORE;
}

/* With a side band, each packet of the report is the data of a packet on band 1. */
static void add_packet(const struct body_reading *reading, struct text line, struct buffer *out)
{
    if (reading->wants_sideband)
        buffer_format(out, "%04zx\1", 2 * (size_t)LENGTH_SIZE + 1 + line.length);
    buffer_format(out, "%04zx", line.length > 0 ? LENGTH_SIZE + line.length : 0);
    buffer_add(out, line);
}

void git_push_refuse(const struct body_reading *reading, git_push_explainer *explain, void *context,
                     struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer line = BUFFER(PACKET_LENGTH_MAX);
    struct action action;
    add_packet(reading, TEXT("unpack ok\n"), out);
    for (size_t position = 0; !out->failed && reading_next_action(reading, &position, &action);) {
        buffer_truncate(&line, 0);
        buffer_format(&line, "ng %.*s ", TEXT_ARGUMENTS(action.name));
        explain(context, action, &line);
        out->failed |= line.failed;
        buffer_truncate(&line, size_min(buffer_length(&line), EXPLANATION_MAX));
        buffer_add_byte(&line, '\n');
        add_packet(reading, buffer_text(&line), out);
    }
    add_packet(reading, TEXT(""), out);
    if (reading->wants_sideband)
        buffer_add(out, TEXT("0000"));
}
