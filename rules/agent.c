#include "rules/agent.h"

#include "rules/builder.h"

static const struct agent_profile built_in[] = {
#include "agents.inc"
};

const struct agent_profile *agent_profile_at(size_t index)
{
    return index < ARRAY_LENGTH(built_in) ? &built_in[index] : NULL;
}

const struct agent_profile *agent_profile_named(struct text name)
{
    for (size_t i = 0; i < ARRAY_LENGTH(built_in); i++)
        if (text_equal_nocase(name, text_of(built_in[i].name)))
            return &built_in[i];
    return NULL;
}

struct text agent_profile_description(const struct agent_profile *profile)
{
    struct text rest = text_skip(text_of(profile->text), TEXT("# ").length);
    return text_split(&rest, '\n');
}

static bool refuse_name(struct text name, struct error *error)
{
    CLEANUP(buffer_free) struct buffer names = BUFFER(sizeof error->message);
    for (size_t i = 0; i < ARRAY_LENGTH(built_in); i++)
        buffer_format(&names, "%s%s", i ? ", " : "", built_in[i].name);
    return error_set(error,
                     "there is no built-in agent '%.*s'; write one of %.*s, or give --agent a "
                     "profile of your own, as ./FILE",
                     TEXT_ARGUMENTS(text_head(name, 80)), TEXT_ARGUMENTS(buffer_text(&names)));
}

bool builder_agent(struct policy_builder *builder, struct text name, struct error *error)
{
    const struct agent_profile *profile = agent_profile_named(text_trim(name));
    if (!profile)
        return refuse_name(name, error);
    if (builder->agent)
        return builder->agent == profile ||
               error_set(error, "the policy is for %s already; name one agent",
                         builder->agent->name);
    bool overrides = builder->secret_count > 0;
    for (enum run_key key = RUN_HOME; key < RUN_KEY_COUNT; key++)
        overrides |= builder->run_counts[key] > 0;
    if (overrides)
        return error_set(error, "the profile would override what is above it; move 'agent' to the "
                                "top of the file");
    builder->agent = profile;
    struct source_loc outer = builder->source;
    bool added = builder_yaml(builder, text_of(profile->text), profile->name, error);
    builder->source = outer;
    return added;
}
