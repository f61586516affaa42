/* A circular list whose links live inside the items. A zeroed link is on no list. */
#pragma once

#include "base/common.h"

struct list {
    struct list *previous, *next;
};

/* Makes an empty head. */
void list_init(struct list *head);
bool list_empty(const struct list *head);
bool list_linked(const struct list *link);
/* Both take the link off any list that it is on first. */
void list_append(struct list *head, struct list *link);
void list_prepend(struct list *head, struct list *link);
/* Harmless on a link that is on no list. */
void list_remove(struct list *link);
/* Removes and returns the first link, or NULL. */
struct list *list_pop(struct list *head);
/* Moves everything on `from` to the end of `head`. */
void list_splice(struct list *head, struct list *from);

/* The body may remove `link`, and no other. */
// NOLINTBEGIN(bugprone-macro-parentheses): `link` is a name to declare
#define LIST_EACH(link, head) \
    for (struct list *link = (head)->next, *link##_after = link->next; link != (head); \
         link = link##_after, link##_after = link->next)
// NOLINTEND(bugprone-macro-parentheses)
