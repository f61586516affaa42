/* The inside of rules/load.h, for the readers of files and presets. For this folder only. */
#pragma once

#include "rules/layer.h"
#include "rules/load.h"

/* Where a rule was written. */
struct source_loc {
    uint32_t name; /* the offset of a file's path or a preset's name in the image; 0 for a flag */
    uint32_t line;
    bool is_preset;
};

/* A secret while it is defined. Its strings are offsets in the image. */
struct secret_draft {
    uint32_t name, location, prefix, query;
    uint32_t headers[SECRET_HEADERS_MAX + 1];
    struct buffer to; /* as for rule_set_stage */
    bool skips_scrub;
    enum secret_source source;
    bool exclusive, exclusive_is_set;
    bool optional, required; /* by the key `optional`, and by --secret, which overrides it */
};

/* Rules and strings are appended to the image as they are read, and the indexes at the end. */
struct policy_builder {
    struct buffer image;
    struct policy_options options;
    struct buffer lists[LIST_COUNT]; /* as for rule_set_stage */
    struct secret_draft secrets[SECRETS_MAX];
    size_t secret_count;
    struct buffer login; /* as `lists`: allow rules for when no optional secret is set */
    struct buffer run_values[RUN_KEY_COUNT]; /* each followed by a NUL */
    size_t run_counts[RUN_KEY_COUNT];
    const struct agent_profile *agent;
    bool has_optional_secrets, keeps_optional;
    struct source_loc source; /* of the rules now being added */
    size_t rule_count;
    size_t text_size; /* at least what the rules take when serialised */
};

/* Copies a string to the image, and returns its offset, or 0. */
MUST_USE uint32_t builder_keep(struct policy_builder *builder, struct text text,
                               struct error *error);
/* Parses a rule, as rule_parse_with does, and adds it. The result lasts until the next call. */
MUST_USE struct rule *builder_add(struct policy_builder *builder, struct buffer *list,
                                  struct text typed, const struct text *range, struct error *error);
/* Notes where the following rules come from. */
MUST_USE bool builder_set_source(struct policy_builder *builder, struct text name, bool is_preset,
                                 struct error *error);

MUST_USE bool builder_run_value(struct policy_builder *builder, enum run_key key, struct text value,
                                struct error *error);
/* Adds a built-in profile. */
MUST_USE bool builder_agent(struct policy_builder *builder, struct text name, struct error *error);

/* Finds or makes the secret of that name. */
MUST_USE struct secret_draft *builder_secret_named(struct policy_builder *builder, struct text name,
                                                   struct error *error);
/* env:NAME or file:PATH. A relative path is taken from the folder of the builder's source. */
MUST_USE bool builder_secret_from(struct policy_builder *builder, struct secret_draft *secret,
                                  struct text from, struct error *error);
MUST_USE bool builder_secret_placeholder(struct policy_builder *builder,
                                         struct secret_draft *secret, struct text prefix,
                                         struct error *error);
MUST_USE bool builder_secret_query(struct policy_builder *builder, struct secret_draft *secret,
                                   struct text name, struct error *error);
MUST_USE bool builder_secret_to(struct policy_builder *builder, struct secret_draft *secret,
                                struct text rule, struct error *error);
MUST_USE bool builder_secret_header(struct policy_builder *builder, struct secret_draft *secret,
                                    struct text header, struct error *error);
