#include "audit/learn/proposal.h"

#include "audit/humanize.h"
#include "rules/policy.h"

struct proposal proposal_empty(void)
{
    struct proposal_list empty = {.lines = BUFFER(POLICY_TEXT_MAX)};
    return (struct proposal){.presets = empty, .rules = empty, .commented = empty};
}

void proposal_free(struct proposal *proposal)
{
    buffer_free(&proposal->presets.lines);
    buffer_free(&proposal->rules.lines);
    buffer_free(&proposal->commented.lines);
}

bool proposal_failed(const struct proposal *proposal)
{
    return proposal->presets.lines.failed || proposal->rules.lines.failed ||
           proposal->commented.lines.failed;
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

void proposal_add_comment(struct proposal *proposal, const struct buffer *rule,
                          const struct buffer *note)
{
    if (proposal->commented.count < PROPOSAL_COMMENTS_MAX)
        proposal_add(&proposal->commented, rule, note);
    else
        proposal->commented.count++;
}

bool proposal_next(struct text *lines, struct text *value, struct text *note)
{
    *note = text_split(lines, '\n');
    *value = text_split(note, '\t');
    return value->length > 0;
}

void note_traffic(const struct observed_traffic *traffic, struct buffer *note)
{
    if (traffic->connections)
        buffer_format(note, "%s", humanize_count(traffic->connections, "connection").text);
    if (traffic->requests)
        buffer_format(note, "%s%s", traffic->connections ? ", " : "",
                      humanize_count(traffic->requests, "request").text);
    if (traffic->bytes_out || traffic->bytes_in)
        buffer_format(note, ", %s out, %s in", humanize_bytes(traffic->bytes_out).text,
                      humanize_bytes(traffic->bytes_in).text);
}

void note_programs(const struct program_set *programs, struct buffer *note)
{
    if (!programs->names[0])
        return;
    buffer_add(note, buffer_length(note) ? TEXT("; used by ") : TEXT("used by "));
    program_set_describe(programs, note);
}

const char *traffic_concern(const struct observed_traffic *traffic)
{
    if (traffic_is_upload(traffic))
        return "mostly uploads";
    return traffic->refused ? "denied in the logged run" : NULL;
}

void note_concern(const char *concern, struct proposal *proposal, struct buffer *note)
{
    if (!concern)
        return;
    buffer_format(note, REVIEW_MARK "%s", concern);
    proposal->to_review++;
}
