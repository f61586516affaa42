/*
 * Sessions are copied in and out, because OpenSSL spoils the one that a connection holds when
 * that ends without a close_notify.
 */
#include "certs/session_cache.h"

#include "base/list.h"

#include <stdlib.h>
#include <string.h>

struct tls_sessions {
    struct list slots; /* the longest unused first */
    size_t count;
};

struct session_slot {
    struct list link;
    size_t holders; /* the cache, and each connection that may yet bring a session */
    SSL_SESSION *session;
    size_t key_length;
    char key[];
};

struct tls_sessions *tls_sessions_new(void)
{
    struct tls_sessions *sessions = calloc(1, sizeof *sessions);
    if (sessions)
        list_init(&sessions->slots);
    return sessions;
}

void session_slot_release(struct session_slot *slot)
{
    if (!slot || --slot->holders)
        return;
    SSL_SESSION_free(slot->session);
    free(slot);
}

static void drop_oldest(struct tls_sessions *sessions)
{
    struct list *link = list_pop(&sessions->slots);
    sessions->count--;
    session_slot_release(CONTAINER_OF(link, struct session_slot, link));
}

void tls_sessions_free(struct tls_sessions *sessions)
{
    while (sessions && sessions->count)
        drop_oldest(sessions);
    free(sessions);
}

static struct session_slot *slot_for(struct tls_sessions *sessions, struct text key)
{
    LIST_EACH (link, &sessions->slots) {
        struct session_slot *slot = CONTAINER_OF(link, struct session_slot, link);
        if (text_equal((struct text){slot->key, slot->key_length}, key))
            return slot;
    }
    struct session_slot *slot = malloc(sizeof *slot + key.length);
    if (!slot)
        return NULL;
    *slot = (struct session_slot){.holders = 1, .key_length = key.length};
    memcpy(slot->key, key.data, key.length);
    if (sessions->count == TLS_SESSIONS_MAX)
        drop_oldest(sessions);
    sessions->count++;
    return slot;
}

struct session_slot *session_slot_hold(struct tls_sessions *sessions, struct text key)
{
    struct session_slot *slot = slot_for(sessions, key);
    if (slot) {
        list_append(&sessions->slots, &slot->link);
        slot->holders++;
    }
    return slot;
}

void session_slot_store(struct session_slot *slot, const SSL_SESSION *session)
{
    SSL_SESSION_free(slot->session);
    slot->session = SSL_SESSION_dup(session);
}

bool session_slot_offer(const struct session_slot *slot, SSL *ssl)
{
    if (!slot->session)
        return true;
    SSL_SESSION *copy = SSL_SESSION_dup(slot->session);
    bool offered = copy && SSL_set_session(ssl, copy);
    SSL_SESSION_free(copy);
    return offered;
}
