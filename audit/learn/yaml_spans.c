#include "audit/learn/yaml_spans.h"

#include <stdlib.h>
#include <yaml.h>

struct walk {
    struct outline *outline;
    struct list_place other; /* stands in for the keys that do not matter */
    struct list_place *place;
    size_t depth;
    bool at_value;
};

static struct text scalar_text(const yaml_event_t *event)
{
    return (struct text){(const char *)event->data.scalar.value, event->data.scalar.length};
}

static void walk_key(struct walk *walk, const yaml_event_t *event)
{
    struct outline *outline = walk->outline;
    struct text key = scalar_text(event);
    walk->place = text_equal(key, TEXT("allow"))     ? &outline->allow
                  : text_equal(key, TEXT("presets")) ? &outline->presets
                                                     : &walk->other;
    walk->place->key = event->start_mark.index;
    outline->indent = event->start_mark.column;
    outline->keys++;
    walk->at_value = true;
}

static void walk_single(struct walk *walk, const yaml_event_t *event)
{
    struct list_place *place = walk->place;
    struct text value = scalar_text(event);
    bool plain = event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    bool null = plain && (value.length == 0 || text_equal(value, TEXT("~")) ||
                          text_equal_nocase(value, TEXT("null")));
    place->form = null ? LIST_NULL : LIST_SINGLE;
    place->start = event->start_mark.index;
    place->end = event->end_mark.index;
    walk->at_value = false;
}

static void walk_scalar(struct walk *walk, const yaml_event_t *event)
{
    if (walk->depth == 1 && walk->at_value) {
        walk_single(walk, event);
    } else if (walk->depth == 1) {
        walk_key(walk, event);
    } else if (walk->depth == 2) {
        walk->place->items++;
        walk->place->last_item_end = event->end_mark.index;
    }
}

static void walk_open(struct walk *walk, const yaml_event_t *event)
{
    if (walk->depth == 0 && event->type == YAML_MAPPING_START_EVENT) {
        walk->outline->flow = event->data.mapping_start.style == YAML_FLOW_MAPPING_STYLE;
        walk->outline->body = event->end_mark.index;
    } else if (walk->depth == 1 && event->type == YAML_SEQUENCE_START_EVENT) {
        bool flow = event->data.sequence_start.style == YAML_FLOW_SEQUENCE_STYLE;
        walk->place->form = flow ? LIST_FLOW : LIST_BLOCK;
        walk->place->start = event->start_mark.index;
    }
    walk->depth++;
}

static void walk_event(struct walk *walk, const yaml_event_t *event)
{
    switch (event->type) {
    case YAML_SCALAR_EVENT:
        walk_scalar(walk, event);
        break;
    case YAML_MAPPING_START_EVENT:
    case YAML_SEQUENCE_START_EVENT:
        walk_open(walk, event);
        break;
    case YAML_MAPPING_END_EVENT:
    case YAML_SEQUENCE_END_EVENT:
        if (--walk->depth == 1) {
            walk->place->end = event->start_mark.index;
            walk->at_value = false;
        }
        break;
    case YAML_DOCUMENT_END_EVENT:
        if (!event->data.document_end.implicit)
            walk->outline->end = event->start_mark.index;
        break;
    default:
        break;
    }
}

bool outline_read(struct text text, struct outline *outline, struct error *error)
{
    /* libyaml's offsets count characters. In a copy that is all ASCII, those are bytes. */
    CLEANUP(pointer_free) char *ascii = text_copy(text);
    yaml_parser_t parser;
    if (!ascii || !yaml_parser_initialize(&parser))
        return error_memory(error);
    for (size_t i = 0; i < text.length; i++)
        ascii[i] = (char)((uint8_t)ascii[i] < 0x80 ? ascii[i] : 'x');
    yaml_parser_set_input_string(&parser, (const unsigned char *)ascii, text.length);
    *outline = (struct outline){.end = text.length};
    struct walk walk = {.outline = outline, .place = &walk.other};
    bool ended = false;
    for (yaml_event_t event; !ended && yaml_parser_parse(&parser, &event);) {
        walk_event(&walk, &event);
        ended = event.type == YAML_STREAM_END_EVENT;
        yaml_event_delete(&event);
    }
    yaml_parser_delete(&parser);
    return ended || error_set(error, "its layout cannot be edited");
}
