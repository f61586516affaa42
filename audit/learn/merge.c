#include "audit/learn/merge.h"

#include "audit/humanize.h"
#include "base/error.h"
#include "base/text.h"
#include "base/utf8.h"
#include "rules/charset.h"
#include "rules/policy.h"

#include <stdlib.h>
#include <yaml.h>

enum list_form {
    LIST_ABSENT,
    LIST_NULL,   /* the key has no value, or "~" or "null" */
    LIST_SINGLE, /* one value in place of a list */
    LIST_BLOCK,
    LIST_FLOW, /* in square brackets */
};

/* Where a list lies in a policy file's text, as byte offsets. */
struct list_span {
    enum list_form form;
    size_t key;        /* where the key starts */
    size_t start, end; /* of the value; for a flow list, `end` is at its closing bracket */
    size_t items, last_item_end;
};

struct yaml_spans {
    struct list_span presets, allow;
    bool flow;     /* the whole policy is in braces, as JSON is */
    size_t keys;   /* at the top */
    size_t indent; /* of those keys */
    size_t body;   /* just inside the opening brace */
    size_t end;    /* where another key could go, unless `flow` */
};

struct span_parser {
    struct yaml_spans *layout;
    struct list_span other; /* collects the keys other than `allow` and `presets` */
    struct list_span *place;
    size_t depth;
    bool at_value;
};

static struct text scalar_text(const yaml_event_t *event)
{
    return (struct text){(const char *)event->data.scalar.value, event->data.scalar.length};
}

static void span_key(struct span_parser *spans, const yaml_event_t *event)
{
    struct yaml_spans *layout = spans->layout;
    struct text key = scalar_text(event);
    spans->place = text_equal(key, TEXT("allow"))     ? &layout->allow
                   : text_equal(key, TEXT("presets")) ? &layout->presets
                                                      : &spans->other;
    spans->place->key = event->start_mark.index;
    layout->indent = event->start_mark.column;
    layout->keys++;
    spans->at_value = true;
}

static void span_single(struct span_parser *spans, const yaml_event_t *event)
{
    struct list_span *place = spans->place;
    struct text value = scalar_text(event);
    bool plain = event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    bool null = plain && (value.length == 0 || text_equal(value, TEXT("~")) ||
                          text_equal_nocase(value, TEXT("null")));
    place->form = null ? LIST_NULL : LIST_SINGLE;
    place->start = event->start_mark.index;
    place->end = event->end_mark.index;
    spans->at_value = false;
}

static void span_scalar(struct span_parser *spans, const yaml_event_t *event)
{
    if (spans->depth == 1 && spans->at_value) {
        span_single(spans, event);
    } else if (spans->depth == 1) {
        span_key(spans, event);
    } else if (spans->depth == 2) {
        spans->place->items++;
        spans->place->last_item_end = event->end_mark.index;
    }
}

static void span_open(struct span_parser *spans, const yaml_event_t *event)
{
    if (spans->depth == 0 && event->type == YAML_MAPPING_START_EVENT) {
        spans->layout->flow = event->data.mapping_start.style == YAML_FLOW_MAPPING_STYLE;
        spans->layout->body = event->end_mark.index;
    } else if (spans->depth == 1 && event->type == YAML_SEQUENCE_START_EVENT) {
        bool flow = event->data.sequence_start.style == YAML_FLOW_SEQUENCE_STYLE;
        spans->place->form = flow ? LIST_FLOW : LIST_BLOCK;
        spans->place->start = event->start_mark.index;
    }
    spans->depth++;
}

static void span_event(struct span_parser *spans, const yaml_event_t *event)
{
    switch (event->type) {
    case YAML_SCALAR_EVENT:
        span_scalar(spans, event);
        break;
    case YAML_MAPPING_START_EVENT:
    case YAML_SEQUENCE_START_EVENT:
        span_open(spans, event);
        break;
    case YAML_MAPPING_END_EVENT:
    case YAML_SEQUENCE_END_EVENT:
        if (--spans->depth == 1) {
            spans->place->end = event->start_mark.index;
            spans->at_value = false;
        }
        break;
    case YAML_DOCUMENT_END_EVENT:
        if (!event->data.document_end.implicit)
            spans->layout->end = event->start_mark.index;
        break;
    default:
        break;
    }
}

/* `text` is a valid policy in UTF-8, with no byte order mark. */
static bool yaml_spans_read(struct text text, struct yaml_spans *layout, struct error *error)
{
    /* libyaml's offsets count characters. In a copy that is all ASCII, those are bytes. */
    CLEANUP(pointer_free) char *ascii = text_copy(text);
    yaml_parser_t parser;
    if (!ascii || !yaml_parser_initialize(&parser))
        return error_memory(error);
    for (size_t i = 0; i < text.length; i++)
        ascii[i] = (char)((uint8_t)ascii[i] < 0x80 ? ascii[i] : 'x');
    yaml_parser_set_input_string(&parser, (const unsigned char *)ascii, text.length);
    *layout = (struct yaml_spans){.end = text.length};
    struct span_parser spans = {.layout = layout, .place = &spans.other};
    bool ended = false;
    for (yaml_event_t event; !ended && yaml_parser_parse(&parser, &event);) {
        span_event(&spans, &event);
        ended = event.type == YAML_STREAM_END_EVENT;
        yaml_event_delete(&event);
    }
    yaml_parser_delete(&parser);
    return ended || error_set(error, "its layout cannot be edited");
}

#define BYTE_ORDER_MARK TEXT("\xef\xbb\xbf")
#define HEADING \
    "# Learnt by Postern from what a run did. Review it before you trust it.\nversion: 1\n"

struct yaml_editor {
    struct text old;
    size_t copied; /* how much of `old` is in `out` */
    struct buffer *out;
    struct yaml_spans layout;
    struct text newline;
    bool comma_due; /* a key was added to an empty JSON object */
};

struct list_addition {
    const char *key;
    const struct list_span *place;
    struct text items, commented; /* as in a proposal_list */
    uint64_t comments_omitted;
};

static void copy_to(struct yaml_editor *editor, size_t offset)
{
    if (offset <= editor->copied)
        return;
    buffer_add(editor->out, text_skip(text_head(editor->old, offset), editor->copied));
    editor->copied = offset;
}

static size_t line_start(struct text text, size_t offset)
{
    while (offset && text.data[offset - 1] != '\n')
        offset--;
    return offset;
}

/* Copies to the end of the line that holds `offset`, without the newline. */
static void copy_line(struct yaml_editor *editor, size_t offset)
{
    size_t end = offset + text_find(text_skip(editor->old, offset), '\n');
    copy_to(editor, end - text_ends(text_head(editor->old, end), TEXT("\r")));
}

static void new_line(struct yaml_editor *editor, size_t indent)
{
    buffer_format(editor->out, "%.*s%*s", TEXT_ARGUMENTS(editor->newline), (int)indent, "");
}

/* Could YAML read the value as another type or string? With no dot it might be `null` or 1e3. */
static bool needs_quotes(struct text value, bool preset)
{
    for (size_t i = 0; i < value.length; i++) {
        char byte = value.data[i];
        bool word = ascii_is_letter(byte) || (i > 0 && ascii_is_digit(byte));
        if (!word && (i == 0 || !text_has(TEXT(".-_/*@%,: "), byte)))
            return true;
    }
    return (!preset && !text_has(value, '.')) || text_ends(value, TEXT(":")) ||
           text_find_text(value, TEXT(": ")) < value.length;
}

/* Writes a list item. A commented item takes the same form, so removing its "# " enables it. */
static void add_item(struct buffer *out, const struct list_addition *addition, struct text value)
{
    if (addition->place->form == LIST_FLOW) {
        buffer_add_json(out, value);
        buffer_add_byte(out, ',');
        return;
    }
    buffer_add(out, TEXT("- "));
    if (needs_quotes(value, text_equal(text_of(addition->key), TEXT("presets"))))
        buffer_add_json(out, value);
    else
        buffer_add(out, value);
}

static void add_lines(struct yaml_editor *editor, const struct list_addition *addition,
                      size_t indent)
{
    struct text value;
    struct text note;
    for (int commented = 0; commented <= 1; commented++) {
        struct text lines = commented ? addition->commented : addition->items;
        while (proposal_next(&lines, &value, &note)) {
            new_line(editor, indent);
            buffer_add(editor->out, commented ? TEXT("# ") : TEXT(""));
            add_item(editor->out, addition, value);
            buffer_format(editor->out, "  # %s%.*s", commented ? "NOT LEARNT: " : "",
                          TEXT_ARGUMENTS(note));
        }
    }
    if (addition->commented.length && addition->comments_omitted) {
        new_line(editor, indent);
        buffer_format(editor->out, "# and %s; 'postern report' lists them",
                      humanize_count(addition->comments_omitted, "more such rule").text);
    }
}

/* Does a comma follow the last item already? */
static bool has_last_comma(struct text old, const struct list_span *place)
{
    struct text after = text_skip(text_head(old, place->end), place->last_item_end);
    while (text_starts(after = text_trim(after), TEXT("#")))
        text_split(&after, '\n');
    return text_starts(after, TEXT(","));
}

/* Copies a flow list, without its closing bracket and the white space before that. */
static void copy_flow_items(struct yaml_editor *editor, const struct list_span *place)
{
    struct text inside = text_trim(text_skip(text_head(editor->old, place->end), place->start));
    copy_to(editor, place->start + inside.length);
}

static void extend_flow(struct yaml_editor *editor, const struct list_addition *addition)
{
    const struct list_span *place = addition->place;
    copy_to(editor, place->last_item_end);
    if (place->items && !has_last_comma(editor->old, place))
        buffer_add_byte(editor->out, ',');
    copy_flow_items(editor, place);
    add_lines(editor, addition, editor->layout.indent + 4);
    new_line(editor, editor->layout.indent + 2);
    editor->copied = place->end;
}

static void append_key(struct yaml_editor *editor, const struct list_addition *addition)
{
    copy_to(editor, editor->layout.end);
    if (!text_ends(buffer_text(editor->out), TEXT("\n")))
        new_line(editor, 0);
    buffer_format(editor->out, "%*s%s:", (int)editor->layout.indent, "", addition->key);
    add_lines(editor, addition, editor->layout.indent + 2);
    new_line(editor, 0);
}

static void extend_yaml(struct yaml_editor *editor, const struct list_addition *addition)
{
    const struct list_span *place = addition->place;
    size_t indent = editor->layout.indent + 2;
    switch (place->form) {
    case LIST_ABSENT:
        append_key(editor, addition);
        return;
    case LIST_FLOW:
        extend_flow(editor, addition);
        return;
    case LIST_NULL:
        copy_to(editor, place->start);
        editor->copied = place->end;
        break;
    case LIST_SINGLE:
        copy_to(editor,
                place->key +
                    text_trim(text_skip(text_head(editor->old, place->start), place->key)).length);
        editor->copied = place->start;
        new_line(editor, indent);
        buffer_add(editor->out, TEXT("- "));
        break;
    case LIST_BLOCK:
        indent = text_find(text_skip(editor->old, line_start(editor->old, place->start)), '-');
    }
    /* Starts at the value's last byte, since a folded value ends where the next line starts. */
    copy_line(editor, (place->form == LIST_BLOCK ? place->last_item_end : place->end) - 1);
    add_lines(editor, addition, indent);
}

static void add_json_items(struct yaml_editor *editor, struct text items, bool comma)
{
    struct text value;
    struct text note;
    for (; proposal_next(&items, &value, &note); comma = true) {
        buffer_add(editor->out, comma ? TEXT(",") : TEXT(""));
        new_line(editor, 4);
        buffer_add_json(editor->out, value);
    }
}

static void extend_json(struct yaml_editor *editor, const struct list_addition *addition)
{
    const struct list_span *place = addition->place;
    if (place->form == LIST_FLOW) {
        copy_to(editor, place->items ? place->last_item_end : place->start + 1);
        add_json_items(editor, addition->items, place->items > 0);
        return;
    }
    bool absent = place->form == LIST_ABSENT;
    copy_to(editor, absent ? editor->layout.body : place->start);
    if (absent) {
        buffer_add(editor->out, editor->comma_due ? TEXT(",") : TEXT(""));
        new_line(editor, 2);
        buffer_format(editor->out, "\"%s\": ", addition->key);
    }
    buffer_add_byte(editor->out, '[');
    if (place->form == LIST_NULL)
        editor->copied = place->end;
    copy_to(editor, place->end);
    add_json_items(editor, addition->items, place->form == LIST_SINGLE);
    buffer_add(editor->out, absent && editor->layout.keys ? TEXT("],") : TEXT("]"));
    editor->comma_due = absent && !editor->layout.keys;
}

/* Leaves out the comments that an earlier merge wrote. */
static void drop_known_comments(struct text old, const struct list_addition *addition,
                                struct buffer *fresh)
{
    CLEANUP(buffer_free) struct buffer comment = BUFFER(fresh->ceiling);
    struct text lines = addition->commented;
    struct text value;
    struct text note;
    while (proposal_next(&lines, &value, &note)) {
        buffer_truncate(&comment, 0);
        buffer_add(&comment, TEXT("# "));
        add_item(&comment, addition, value);
        buffer_add_byte(&comment, ' ');
        if (comment.failed || text_find_text(old, buffer_text(&comment)) == old.length)
            buffer_format(fresh, "%.*s\t%.*s\n", TEXT_ARGUMENTS(value), TEXT_ARGUMENTS(note));
    }
}

static void apply(struct yaml_editor *editor, const struct list_addition *addition)
{
    if (editor->layout.flow && addition->items.length)
        extend_json(editor, addition);
    else if (!editor->layout.flow && (addition->items.length || addition->commented.length))
        extend_yaml(editor, addition);
}

/* The sort key for additions, which must be made in the order of the file. */
static size_t position_of(const struct yaml_editor *editor, const struct list_span *place)
{
    if (place->form != LIST_ABSENT)
        return place->key;
    return editor->layout.flow ? 0 : SIZE_MAX;
}

bool merge_proposal(struct text old, const struct proposal *proposal, struct buffer *out,
                    struct error *error)
{
    CLEANUP(buffer_free) struct buffer decoded = BUFFER(POLICY_TEXT_MAX);
    if (!utf8_valid(old) || text_has(old, '\0')) {
        if (!charset_to_utf8(old, &decoded, error))
            return false;
        old = buffer_text(&decoded);
    }
    if (text_starts(old, BYTE_ORDER_MARK)) {
        buffer_add(out, BYTE_ORDER_MARK);
        old = text_skip(old, BYTE_ORDER_MARK.length);
    }
    bool crlf = text_find_text(old, TEXT("\r\n")) < old.length;
    struct yaml_editor editor = {.old = text_trim(old).length ? old : TEXT(HEADING),
                                 .out = out,
                                 .newline = crlf ? TEXT("\r\n") : TEXT("\n")};
    if (!yaml_spans_read(editor.old, &editor.layout, error))
        return false;
    const struct proposal_list *commented = &proposal->commented;
    struct list_addition presets = {.key = "presets",
                                    .place = &editor.layout.presets,
                                    .items = buffer_text(&proposal->presets.lines)};
    struct list_addition allow = {
        "allow", &editor.layout.allow, buffer_text(&proposal->rules.lines),
        buffer_text(&commented->lines),
        commented->count > PROPOSAL_COMMENTS_MAX ? commented->count - PROPOSAL_COMMENTS_MAX : 0};
    CLEANUP(buffer_free) struct buffer fresh = BUFFER(commented->lines.ceiling);
    drop_known_comments(old, &allow, &fresh);
    allow.commented = buffer_text(&fresh);
    bool allow_first = position_of(&editor, allow.place) < position_of(&editor, presets.place);
    apply(&editor, allow_first ? &allow : &presets);
    apply(&editor, allow_first ? &presets : &allow);
    copy_to(&editor, editor.old.length);
    return !(out->failed || fresh.failed) ||
           error_set(error, "the policy would be larger than the limit of %u bytes", out->ceiling);
}
