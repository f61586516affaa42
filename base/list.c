#include "base/list.h"

void list_init(struct list *head)
{
    head->previous = head->next = head;
}

bool list_empty(const struct list *head)
{
    return head->next == head;
}

bool list_linked(const struct list *link)
{
    return link->next != NULL;
}

void list_remove(struct list *link)
{
    if (!link->next)
        return;
    link->previous->next = link->next;
    link->next->previous = link->previous;
    link->previous = link->next = NULL;
}

static void list_insert_after(struct list *before, struct list *link)
{
    link->previous = before;
    link->next = before->next;
    before->next->previous = link;
    before->next = link;
}

void list_append(struct list *head, struct list *link)
{
    list_remove(link);
    list_insert_after(head->previous, link);
}

void list_prepend(struct list *head, struct list *link)
{
    list_remove(link);
    list_insert_after(head, link);
}

struct list *list_pop(struct list *head)
{
    if (list_empty(head))
        return NULL;
    struct list *first = head->next;
    list_remove(first);
    return first;
}

void list_splice(struct list *head, struct list *from)
{
    if (list_empty(from))
        return;
    from->next->previous = head->previous;
    head->previous->next = from->next;
    from->previous->next = head;
    head->previous = from->previous;
    list_init(from);
}
