/* Where the lists that learning adds to lie in a policy file's text, as byte offsets. */
#pragma once

#include "base/error.h"
#include "base/text.h"

enum list_form {
    LIST_ABSENT,
    LIST_NULL,   /* the key has no value, or "~" or "null" */
    LIST_SINGLE, /* one value in place of a list */
    LIST_BLOCK,
    LIST_FLOW, /* in square brackets */
};

struct list_place {
    enum list_form form;
    size_t key;        /* where the key starts */
    size_t start, end; /* of the value; for a flow list, `end` is at its closing bracket */
    size_t items, last_item_end;
};

struct outline {
    struct list_place presets, allow;
    bool flow;     /* the whole policy is in braces, as JSON is */
    size_t keys;   /* at the top */
    size_t indent; /* of those keys */
    size_t body;   /* just inside the opening brace */
    size_t end;    /* where another key could go, unless `flow` */
};

/* `text` is a valid policy in UTF-8, with no byte order mark. */
MUST_USE bool outline_read(struct text text, struct outline *outline, struct error *error);
