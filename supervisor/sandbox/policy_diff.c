/*
 * Compares canonical texts, so that nothing which a policy can say is left out. Each value becomes
 * one entry, after the keys that it is under: `allow: "pypi.org"`, `limits: upload: 1024`.
 */
#include "supervisor/sandbox/policy_diff.h"

#include "supervisor/json_util.h"

/* The canonical text is printable ASCII, with one key or list item a line. */
#define INDENT TEXT("  ")
#define DEPTH_MAX 8

/* {ENTRY: null}, in the text's order. */
static json_t *entries_of(const struct policy_layer *layer)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER(POLICY_TEXT_MAX);
    CLEANUP(buffer_free) struct buffer entry = BUFFER(POLICY_TEXT_MAX);
    if (layer)
        policy_serialize(layer->policy, &text);
    if (text.failed)
        return NULL;
    json_t *entries = json_object();
    size_t key_ends[DEPTH_MAX + 1] = {0};
    for (struct text rest = buffer_text(&text); rest.length && entries;) {
        struct text line = text_split(&rest, '\n');
        size_t depth = 0;
        for (; depth + 1 < DEPTH_MAX && text_starts(line, INDENT); depth++)
            line = text_skip(line, INDENT.length);
        buffer_truncate(&entry, key_ends[depth]);
        buffer_add(&entry, text_of(depth ? " " : ""));
        buffer_add(&entry, text_starts(line, TEXT("- ")) ? text_skip(line, 2) : line);
        key_ends[depth + 1] = buffer_length(&entry);
        if (!text_ends(line, TEXT(":")) && !text_starts(buffer_text(&entry), TEXT("version:")))
            json_put(&entries, buffer_string(&entry), json_null());
        if (entry.failed)
            json_release(&entries);
    }
    return entries;
}

/* The keys of `object` for which `other` has a different value, or none. */
static json_t *keys_that_differ(json_t *object, const json_t *other)
{
    json_t *keys = json_array();
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value)
        if (!json_equal(value, json_object_get(other, key)))
            json_collect(&keys, json_string(key));
    return keys;
}

json_t *policy_diff_secrets(const struct policy_layer *before, const struct policy_layer *after)
{
    return keys_that_differ(after ? after->secrets : NULL, before ? before->secrets : NULL);
}

json_t *policy_diff(const struct policy_layer *before, const struct policy_layer *after)
{
    bool same = policy_layer_same_rules(before, after);
    CLEANUP(json_release) json_t *old = entries_of(same ? NULL : before);
    CLEANUP(json_release) json_t *new = entries_of(same ? NULL : after);
    if (!old || !new)
        return NULL;
    return json_pack("{so so so}", "added", keys_that_differ(new, old), "removed",
                     keys_that_differ(old, new), "secrets", policy_diff_secrets(before, after));
}
