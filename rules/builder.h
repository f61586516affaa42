/* The inside of rules/build.h, for the readers of files and presets. For this folder only. */
#pragma once

#include "rules/build.h"
#include "rules/layer.h"

struct policy_builder {
    struct layer *layer;
    struct origin origin; /* of the rules now being added */
    size_t rule_count;
    size_t text_size; /* at least what they take when serialised */
};

/* Takes the rule, as rule_set_add does, and holds the policy to its limits. */
MUST_USE bool builder_add(struct policy_builder *builder, struct rule_set *set, struct rule *rule,
                          struct error *error);
/* Notes where the following rules come from. */
MUST_USE bool builder_set_origin(struct policy_builder *builder, struct text name, bool is_preset,
                                 struct error *error);

/* Finds or makes the secret of that name. The pointer lasts until the next call. */
MUST_USE struct layer_secret *builder_secret_named(struct policy_builder *builder, struct text name,
                                                   struct error *error);
/* env:NAME or file:PATH. A relative path is taken from the folder of the builder's origin. */
MUST_USE bool builder_secret_from(struct policy_builder *builder, struct layer_secret *secret,
                                  struct text from, struct error *error);
MUST_USE bool builder_secret_to(struct policy_builder *builder, struct layer_secret *secret,
                                struct text rule, struct error *error);
MUST_USE bool builder_secret_header(struct policy_builder *builder, struct layer_secret *secret,
                                    struct text header, struct error *error);
