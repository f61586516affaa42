#include "audit/learn/comments.h"

#include "audit/humanize.h"

void note_traffic(const struct traffic *traffic, struct buffer *note)
{
    if (traffic->connections)
        buffer_format(note, "%s", amount_of(traffic->connections, "connection").text);
    if (traffic->requests)
        buffer_format(note, "%s%s", traffic->connections ? ", " : "",
                      amount_of(traffic->requests, "request").text);
    if (traffic->bytes_out || traffic->bytes_in)
        buffer_format(note, ", %s out, %s in", amount_bytes(traffic->bytes_out).text,
                      amount_bytes(traffic->bytes_in).text);
}

const char *traffic_concern(const struct traffic *traffic)
{
    if (traffic_is_upload(traffic))
        return "mostly uploads";
    return traffic->refused ? "denied in the logged run" : NULL;
}

void note_concern(const char *concern, struct proposal *proposal, struct buffer *note)
{
    if (!concern)
        return;
    buffer_format(note, "; REVIEW: %s", concern);
    proposal->to_review++;
}
