#include "audit/learn/merge.h"

#include "audit/humanize.h"
#include "audit/learn/yaml_spans.h"

#define BYTE_ORDER_MARK TEXT("\xef\xbb\xbf")
#define HEADING \
    "# Learnt by Postern from what a run did. Review it before you trust it.\nversion: 1\n"

struct editor {
    struct text old;
    size_t copied; /* how much of `old` is in `out` */
    struct buffer *out;
    struct outline outline;
    struct text newline;
    bool comma_due; /* a key was added to JSON that had none */
};

struct addition {
    const char *key;
    const struct list_place *place;
    struct text items, held; /* as in a proposal_list */
    uint64_t held_unlisted;
};

static void copy_to(struct editor *editor, size_t offset)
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

/* Copies to the end of the line that `offset` is on, short of its newline. */
static void copy_line(struct editor *editor, size_t offset)
{
    size_t end = offset + text_find(text_skip(editor->old, offset), '\n');
    copy_to(editor, end - text_ends(text_head(editor->old, end), TEXT("\r")));
}

static void new_line(struct editor *editor, size_t indent)
{
    buffer_format(editor->out, "%.*s%*s", TEXT_ARGUMENTS(editor->newline), (int)indent, "");
}

/* Could YAML read it as anything but this string? With no dot it might be `null`, `no` or 1e3. */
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

/*
 * A rule in the form that the list takes, such that a comment's "# " is all that
 * need be removed.
 */
static void add_item(struct buffer *out, const struct addition *addition, struct text value)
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

static void add_lines(struct editor *editor, const struct addition *addition, size_t indent)
{
    struct text value;
    struct text note;
    for (int held = 0; held <= 1; held++) {
        struct text lines = held ? addition->held : addition->items;
        while (proposal_next(&lines, &value, &note)) {
            new_line(editor, indent);
            buffer_add(editor->out, held ? TEXT("# ") : TEXT(""));
            add_item(editor->out, addition, value);
            buffer_format(editor->out, "  # %s%.*s", held ? "NOT LEARNT: " : "",
                          TEXT_ARGUMENTS(note));
        }
    }
    if (addition->held.length && addition->held_unlisted) {
        new_line(editor, indent);
        buffer_format(editor->out, "# and %s; 'postern report' lists them",
                      amount_of(addition->held_unlisted, "more such rule").text);
    }
}

/* Does a comma follow the last item already? */
static bool has_last_comma(struct text old, const struct list_place *place)
{
    struct text after = text_skip(text_head(old, place->end), place->last_item_end);
    while (text_starts(after = text_trim(after), TEXT("#")))
        text_split(&after, '\n');
    return text_starts(after, TEXT(","));
}

/* Copies up to the last thing before a flow list's closing bracket. */
static void copy_flow_items(struct editor *editor, const struct list_place *place)
{
    struct text inside = text_trim(text_skip(text_head(editor->old, place->end), place->start));
    copy_to(editor, place->start + inside.length);
}

static void extend_flow(struct editor *editor, const struct addition *addition)
{
    const struct list_place *place = addition->place;
    copy_to(editor, place->last_item_end);
    if (place->items && !has_last_comma(editor->old, place))
        buffer_add_byte(editor->out, ',');
    copy_flow_items(editor, place);
    add_lines(editor, addition, editor->outline.indent + 4);
    new_line(editor, editor->outline.indent + 2);
    editor->copied = place->end;
}

static void append_key(struct editor *editor, const struct addition *addition)
{
    copy_to(editor, editor->outline.end);
    if (!text_ends(buffer_text(editor->out), TEXT("\n")))
        new_line(editor, 0);
    buffer_format(editor->out, "%*s%s:", (int)editor->outline.indent, "", addition->key);
    add_lines(editor, addition, editor->outline.indent + 2);
    new_line(editor, 0);
}

static void extend_yaml(struct editor *editor, const struct addition *addition)
{
    const struct list_place *place = addition->place;
    size_t indent = editor->outline.indent + 2;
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
    /* From its last byte, since a folded value ends only where the next line starts. */
    copy_line(editor, (place->form == LIST_BLOCK ? place->last_item_end : place->end) - 1);
    add_lines(editor, addition, indent);
}

static void add_json_items(struct editor *editor, struct text items, bool comma)
{
    struct text value;
    struct text note;
    for (; proposal_next(&items, &value, &note); comma = true) {
        buffer_add(editor->out, comma ? TEXT(",") : TEXT(""));
        new_line(editor, 4);
        buffer_add_json(editor->out, value);
    }
}

static void extend_json(struct editor *editor, const struct addition *addition)
{
    const struct list_place *place = addition->place;
    if (place->form == LIST_FLOW) {
        copy_to(editor, place->items ? place->last_item_end : place->start + 1);
        add_json_items(editor, addition->items, place->items > 0);
        return;
    }
    bool absent = place->form == LIST_ABSENT;
    copy_to(editor, absent ? editor->outline.body : place->start);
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
    buffer_add(editor->out, absent && editor->outline.keys ? TEXT("],") : TEXT("]"));
    editor->comma_due = absent && !editor->outline.keys;
}

/* Leaves out the comments that an earlier merge wrote. */
static void keep_new(struct text old, const struct addition *addition, struct buffer *fresh)
{
    CLEANUP(buffer_free) struct buffer comment = BUFFER(fresh->ceiling);
    struct text lines = addition->held;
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

static void apply(struct editor *editor, const struct addition *addition)
{
    if (editor->outline.flow && addition->items.length)
        extend_json(editor, addition);
    else if (!editor->outline.flow && (addition->items.length || addition->held.length))
        extend_yaml(editor, addition);
}

/* Where an addition goes: edits are made in that order. */
static size_t position_of(const struct editor *editor, const struct list_place *place)
{
    if (place->form != LIST_ABSENT)
        return place->key;
    return editor->outline.flow ? 0 : SIZE_MAX;
}

bool merge_proposal(struct text old, const struct proposal *proposal, struct buffer *out,
                    struct error *error)
{
    if (text_starts(old, BYTE_ORDER_MARK)) {
        buffer_add(out, BYTE_ORDER_MARK);
        old = text_skip(old, BYTE_ORDER_MARK.length);
    }
    bool crlf = text_find_text(old, TEXT("\r\n")) < old.length;
    struct editor editor = {.old = text_trim(old).length ? old : TEXT(HEADING),
                            .out = out,
                            .newline = crlf ? TEXT("\r\n") : TEXT("\n")};
    if (!outline_read(editor.old, &editor.outline, error))
        return false;
    const struct proposal_list *held = &proposal->held;
    struct addition presets = {.key = "presets",
                               .place = &editor.outline.presets,
                               .items = buffer_text(&proposal->presets.lines)};
    struct addition allow = {"allow", &editor.outline.allow, buffer_text(&proposal->rules.lines),
                             buffer_text(&held->lines),
                             held->count > PROPOSAL_HELD_MAX ? held->count - PROPOSAL_HELD_MAX : 0};
    CLEANUP(buffer_free) struct buffer fresh = BUFFER(held->lines.ceiling);
    keep_new(old, &allow, &fresh);
    allow.held = buffer_text(&fresh);
    bool allow_first = position_of(&editor, allow.place) < position_of(&editor, presets.place);
    apply(&editor, allow_first ? &allow : &presets);
    apply(&editor, allow_first ? &presets : &allow);
    copy_to(&editor, editor.old.length);
    return !(out->failed || fresh.failed) ||
           error_set(error, "the policy would be larger than the limit of %u bytes", out->ceiling);
}
