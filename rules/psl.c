#include "rules/psl.h"

#include "rules/name_libraries.h"

/* Hosts that serve anyone's bucket, by path or as a name below them. */
static const char *const bucket_hosts[] = {
    "blob.core.windows.net", "digitaloceanspaces.com", "r2.cloudflarestorage.com",
    "s3.amazonaws.com",      "storage.googleapis.com",
};

/* Shared hosting, repeated here so that the answer does not depend on the age of libpsl's list. */
static const char *const shared_suffixes[] = {
    "appspot.com",
    "azurewebsites.net",
    "cloudfront.net",
    "github.io",
    "githubusercontent.com",
    "gitlab.io",
    "herokuapp.com",
    "hf.space",
    "netlify.app",
    "ngrok-free.app",
    "ngrok.io",
    "pages.dev",
    "run.app",
    "trycloudflare.com",
    "vercel.app",
    "workers.dev",
};

/* Is `name` one of these, or above one? */
static bool covers_any(struct text name, const char *const *suffixes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct text suffix = text_of(suffixes[i]);
        if (text_ends(suffix, name) &&
            (suffix.length == name.length || suffix.data[suffix.length - name.length - 1] == '.'))
            return true;
    }
    return false;
}

/* S3 has an endpoint for each region and feature: s3.eu-west-1.amazonaws.com, s3-accelerate. */
static bool is_s3_endpoint(struct text name)
{
    return text_ends(name, TEXT(".amazonaws.com")) &&
           (text_starts(name, TEXT("s3.")) || text_starts(name, TEXT("s3-")));
}

/* eu-west-1.amazonaws.com and elb.amazonaws.com each hold every customer's hosts. */
static bool is_amazon_division(struct text name)
{
    text_split(&name, '.');
    return text_equal(name, TEXT("amazonaws.com"));
}

bool host_is_shared(const char *name)
{
    for (size_t i = 0; i < ARRAY_LENGTH(bucket_hosts); i++) {
        if (text_equal(text_of(name), text_of(bucket_hosts[i])))
            return true;
    }
    return is_s3_endpoint(text_of(name));
}

bool suffix_is_shared(const char *name)
{
    struct text text = text_of(name);
    struct name_libraries library;
    struct error error;
    const psl_ctx_t *list = NULL;
    if (name_libraries_load(&library, &error))
        list = library.psl_builtin();
    else
        warn_user("cannot look up %s among the public suffixes: %s", name, error.message);
    /* Without a list, treat every name as shared. */
    return !list || library.psl_is_public_suffix(list, name) || is_s3_endpoint(text) ||
           is_amazon_division(text) || covers_any(text, bucket_hosts, ARRAY_LENGTH(bucket_hosts)) ||
           covers_any(text, shared_suffixes, ARRAY_LENGTH(shared_suffixes));
}
