#include "netns-setup/gateway/inventory.h"

#include "base/hashmap.h"

void inventory_free(struct inventory *inventory)
{
    buffer_free(&inventory->expected);
    buffer_free(&inventory->found);
}

static bool report_absent(struct text lines, struct text from, const char *place, const char *word,
                          struct buffer *findings)
{
    struct hashmap present = {0};
    bool indexed = true;
    while (indexed && from.length > 0)
        indexed = hashmap_put(&present, text_split(&from, '\n'), &present);
    while (indexed && lines.length > 0) {
        struct text line = text_split(&lines, '\n');
        if (!hashmap_get(&present, line))
            buffer_format(findings, "%s: %s %.*s\n", place, word, TEXT_ARGUMENTS(line));
    }
    hashmap_free(&present, NULL);
    return indexed;
}

bool inventory_compare(const struct inventory *inventory, const char *place,
                       struct buffer *findings)
{
    struct text expected = buffer_text(&inventory->expected);
    struct text found = buffer_text(&inventory->found);
    return !inventory->expected.failed && !inventory->found.failed &&
           report_absent(expected, found, place, "missing", findings) &&
           report_absent(found, expected, place, "unexpected", findings) &&
           (!findings->failed || buffer_length(findings) > 0);
}
