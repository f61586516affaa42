#include "audit/learn/registry_detect.h"

#define ROOT_LENGTH_MAX 128

static const struct signature {
    const char *preset;
    const char *marker, *ending;
    unsigned segments_above; /* how many segments before the marker are not the registry's root */
} signatures[] = {
    {"apt", "/dists/", "/InRelease", 0}, {"apt", "/dists/", "/Release", 0},
    {"conda", "/repodata.json", "", 1},  {"npm", "/-/", ".tgz", 1},
    {"pypi", "/simple/", "/", 0},
};

static struct text parent_of(struct text path)
{
    while (path.length && path.data[--path.length] != '/')
        continue;
    return path;
}

static bool root_is_plain(struct text root)
{
    for (size_t i = 0; i < root.length; i++)
        if (!ascii_is_letter(root.data[i]) && !ascii_is_digit(root.data[i]) &&
            !text_has(TEXT("/-_."), root.data[i]))
            return false;
    return root.length <= ROOT_LENGTH_MAX;
}

static bool signature_root(const struct signature *signature, struct text path, struct text *root)
{
    if (!text_ends(path, text_of(signature->ending)))
        return false;
    *root = text_head(path, text_find_text(path, text_of(signature->marker)));
    if (root->length == path.length)
        return false;
    for (unsigned i = 0; i < signature->segments_above; i++)
        *root = parent_of(*root);
    /* An npm package's scope is part of its name. */
    if (text_starts(text_skip(*root, parent_of(*root).length), TEXT("/@")))
        *root = parent_of(*root);
    return root_is_plain(*root);
}

bool mirror_preset(const struct destination *to, const struct request_info *request,
                   struct buffer *out)
{
    if (to->host.address.version || !text_equal(request->method, TEXT("GET")))
        return false;
    for (size_t i = 0; i < ARRAY_LENGTH(signatures); i++) {
        struct text root;
        if (!signature_root(&signatures[i], request->path, &root))
            continue;
        bool clear = to->protocol == PROTOCOL_HTTP;
        buffer_format(out, "%s@%s://%s", signatures[i].preset, clear ? "http" : "https",
                      to->host.text);
        if (to->port != (clear ? 80 : 443))
            buffer_format(out, ":%u", to->port);
        buffer_format(out, "%.*s/", TEXT_ARGUMENTS(root));
        return !out->failed;
    }
    return false;
}
