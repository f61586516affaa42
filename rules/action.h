/*
 * What a request's body asks the origin to do. The readers in wire/body/ turn a body into a list of
 * actions, and the policy judges the request once for each of them.
 */
#pragma once

#include "base/text.h"

#define ACTION_REF_MAX 1024
#define ACTION_NAME_MAX 128

/* The protocols whose bodies Postern can read. */
enum request_api {
    API_NONE,
    API_GIT,       /* git's smart HTTP push */
    API_MCP,       /* the Model Context Protocol's JSON-RPC */
    API_INFERENCE, /* the Anthropic and OpenAI model APIs */
    API_COUNT,
};

enum action_kind {
    ACTION_NONE,
    ACTION_UPDATE_REF, /* creates it or moves it */
    ACTION_DELETE_REF,
    ACTION_TOOL,   /* calls an MCP tool, or gives a model a hosted tool */
    ACTION_METHOD, /* any other MCP method */
    ACTION_KIND_COUNT,
};

struct action {
    enum action_kind kind;
    struct text name; /* a ref's is in full, as in refs/heads/main */
};

/* "git", "mcp" or "inference"; NULL for API_NONE. */
const char *api_name(enum request_api api);
/* API_NONE if the name is unknown. */
enum request_api api_parse(struct text name);

static inline bool action_is_ref(struct action action)
{
    return action.kind == ACTION_UPDATE_REF || action.kind == ACTION_DELETE_REF;
}

/*
 * A ref must be below refs/, in UTF-8, and pass git-check-ref-format(1). Any other name must be
 * printable ASCII with no spaces, which an origin has no reason to trim or normalise.
 */
bool action_is_valid(struct action action);
/* Is it a method that every MCP session needs, and that any MCP rule allows? */
bool action_is_housekeeping(struct action action);
/* Is it a method that the MCP specification defines? */
bool action_is_standard_method(struct action action);
/* A hosted tool's type without the date of its version: web_search for web_search_20250305. */
struct text hosted_tool_family(struct text type);

#define GIT_PUSH_ROUTE "/git-receive-pack"
#define GIT_DISCOVERY_ROUTE "/info/refs"
#define GIT_DISCOVERY_QUERY "?service=git-receive-pack"

/* A repository's path without the .git and slashes at its end, of which servers accept several. */
struct text git_repository_path(struct text path);
