#include "audit/learn/proposal.h"

#include "rules/policy.h"

struct proposal proposal_empty(void)
{
    struct proposal_list empty = {.lines = BUFFER(POLICY_TEXT_MAX)};
    return (struct proposal){.presets = empty, .rules = empty, .held = empty};
}

void proposal_free(struct proposal *proposal)
{
    buffer_free(&proposal->presets.lines);
    buffer_free(&proposal->rules.lines);
    buffer_free(&proposal->held.lines);
}

bool proposal_failed(const struct proposal *proposal)
{
    return proposal->presets.lines.failed || proposal->rules.lines.failed ||
           proposal->held.lines.failed;
}

void proposal_add(struct proposal_list *list, const struct buffer *value, const struct buffer *note)
{
    buffer_add_printable(&list->lines, buffer_text(value));
    buffer_add_byte(&list->lines, '\t');
    buffer_add_printable(&list->lines, buffer_text(note));
    buffer_add_byte(&list->lines, '\n');
    list->lines.failed |= value->failed || note->failed;
    list->count++;
}

void proposal_hold(struct proposal *proposal, const struct buffer *rule, const struct buffer *note)
{
    if (proposal->held.count < PROPOSAL_HELD_MAX)
        proposal_add(&proposal->held, rule, note);
    else
        proposal->held.count++;
}

bool proposal_next(struct text *lines, struct text *value, struct text *note)
{
    *note = text_split(lines, '\n');
    *value = text_split(note, '\t');
    return value->length > 0;
}
