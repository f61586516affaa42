#include "supervisor/control/api.h"

#include "supervisor/control/operations.h"
#include "supervisor/control/socket.h"

#include <unistd.h>

static void on_control_call(void *owner, struct call *call)
{
    const struct control *control = owner;
    struct route route;
    struct error error;
    unsigned status = route_find(&call->request.head, &route, &error);
    if (status)
        call_fail(call, status, &error);
    else
        operation_start(control->supervisor, control->attachments, &route, call);
}

bool control_bind(struct control *control, const struct path *path, struct error *error)
{
    control->listener = control_socket_listen(path, error);
    if (control->listener >= 0)
        control->path = *path;
    return control->listener >= 0;
}

bool control_serve(struct control *control, struct supervisor *supervisor,
                   struct attachments *attachments, struct error *error)
{
    static const struct server_spec spec = {CONTROL_BODY_MAX, control_socket_admit,
                                            on_control_call};
    if (!control->path.text[0])
        return true;
    control->supervisor = supervisor;
    control->attachments = attachments;
    control->server =
        server_new(supervisor->loop, fd_take(&control->listener), &spec, control, error);
    return control->server != NULL;
}

void control_close(struct control *control)
{
    if (!control->path.text[0])
        return;
    (void)unlink(control->path.text);
    fd_close(&control->listener);
    server_free(control->server);
    *control = (struct control){0};
}
