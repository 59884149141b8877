#include "trace/definitions.h"

#include <errno.h>

struct definition {
    struct gt_header *content; /* the record, without what differs from stream to stream */
    uint64_t id;
    struct buffer users; /* a bit for each stream that has a probe standing for it */
};

static void set_number(struct gt_header *record, enum record_tag tag, uint64_t number)
{
    size_t size;
    void *field = (void *)record__field(record, tag, 0, &size);
    if (size == sizeof(number))
        memcpy(field, &number, size);
}

/* Two copies of a library in one stream stay two probes, as they would be if it were alone. */
static bool claim(struct definition *definition, unsigned stream)
{
    struct buffer *users = &definition->users;
    if (users->size <= stream / 8)
        buffer__fill(users, 0, stream / 8 + 1 - users->size);
    bool was_free = !(users->bytes[stream / 8] >> stream % 8 & 1);
    users->bytes[stream / 8] = (char)(users->bytes[stream / 8] | 1 << stream % 8);
    return was_free;
}

static struct definition *share(struct definitions *shared, struct gt_header *key, unsigned stream,
                                struct error *error)
{
    bool is_probe = key->kind == RECORD_PROBE;
    uint64_t hash = hash_bytes(key, key->size), nth = 0;
    struct definition *found;
    for (; (found = table__get(&shared->by_content, hash, nth)); nth++)
        if (found->content->size == key->size && !memcmp(found->content, key, key->size) &&
            (!is_probe || claim(found, stream)))
            return found;

    struct probes *probes = &shared->probes;
    struct definition made = {.content = xmemdup(key, key->size),
                              .id = 1 + (is_probe ? probes->by_id.count : probes->libraries.count)};
    set_number(key, TAG_ID, made.id);
    if (is_probe ? probes__add(probes, key, error) : probes__add_library(probes, key, error)) {
        free(made.content);
        return NULL;
    }
    claim(&made, stream);
    found = xmemdup(&made, sizeof(made));
    table__put(&shared->by_content, hash, nth, found);
    return found;
}

int stream_definitions__add(struct stream_definitions *own, const struct gt_header *record,
                            struct error *error)
{
    struct definitions *shared = own->shared;
    bool is_probe = record->kind == RECORD_PROBE;
    uint64_t id = record__number(record, TAG_ID, 0);
    uint64_t library_id = record__number(record, TAG_LIBRARY, 0);
    const struct definition *library = table__get(&own->libraries, library_id, 0);
    if (id != 1 + (is_probe ? own->probes.count : own->libraries.count) || (library_id && !library))
        return error__set(error, -EBADMSG, "a probe or a description is misnumbered");

    shared->key.size = 0;
    buffer__add(&shared->key, record, record->size);
    struct gt_header *key = (void *)shared->key.bytes;
    *key = (struct gt_header){.size = record->size, .kind = record->kind};
    set_number(key, TAG_ID, 0);
    set_number(key, TAG_LIBRARY, library ? library->id : 0);
    struct definition *definition = share(shared, key, own->stream, error);
    if (!definition)
        return -EBADMSG;
    if (is_probe)
        vec_push(&own->probes, probes__find(&shared->probes, (uint32_t)definition->id));
    else
        table__put(&own->libraries, id, 0, definition);
    return 0;
}

void stream_definitions__free(struct stream_definitions *own)
{
    table__free(&own->libraries, NULL);
    vec_free(&own->probes);
}

static void free_definition(void *value)
{
    struct definition *definition = value;
    buffer__free(&definition->users);
    free(definition->content);
    free(definition);
}

void definitions__free(struct definitions *definitions)
{
    probes__free(&definitions->probes);
    table__free(&definitions->by_content, free_definition);
    buffer__free(&definitions->key);
}
