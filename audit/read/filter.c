#include "audit/read/filter.h"

#include "audit/read/json_scan.h"

static bool has_label(struct text labels, const char *term)
{
    struct text value = text_of(term);
    struct text key = text_split(&value, '=');
    CLEANUP(buffer_free) struct buffer scratch = BUFFER((uint32_t)labels.length);
    struct members members = {.rest = labels};
    struct member member;
    while (members_next(&members, &member) == PARSE_MORE)
        if (text_equal(members_unescape(member.key, &scratch), key))
            return text_equal(members_unescape(member.value, &scratch), value);
    return false;
}

static bool takes_sandbox(const struct selection *selection, const struct entry *entry)
{
    for (size_t i = 0; i < selection->sandbox_count; i++) {
        struct text wanted = text_of(selection->sandboxes[i]);
        if (text_equal(entry->sandbox, wanted) || text_equal(entry->id, wanted))
            return true;
    }
    return selection->sandbox_count == 0;
}

bool selection_takes(const struct selection *selection, const struct entry *entry)
{
    if (entry->moment < selection->since || (selection->until && entry->moment >= selection->until))
        return false;
    if (selection->id && !text_equal(entry->id, text_of(selection->id)))
        return false;
    for (size_t i = 0; i < selection->label_count; i++)
        if (!has_label(entry->labels, selection->labels[i]))
            return false;
    return takes_sandbox(selection, entry);
}
