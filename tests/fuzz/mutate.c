/* For targets whose input is JSON.  Changing bytes nearly always breaks the syntax, so this edits
 * the tree instead, with whole words from the dictionary and parts taken from elsewhere. */
#include <stdio.h>

#include "k8s/util/backoff.h"
#include "tests/fuzz/fuzz.h"

#define LONGEST_STRING 2048

/* libFuzzer's interface, which has no header for C. */
int LLVMFuzzerInitialize(int *argc, char ***argv);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *a, size_t a_size, const uint8_t *b, size_t b_size,
                                 uint8_t *out, size_t room, unsigned seed);

/* libFuzzer passes its callbacks no state. */
static struct strlist words;

/* Where a value is.  An array's item has no 'name', and goes by the 'label' of the array. */
struct slot {
    json_object *parent;
    const char *name;
    size_t index;
    const char *label;
    json_object *value;
};

struct draw {
    struct rng *rng;
    const struct slot *like; /* If set, only slots in the same role take part. */
    size_t seen;
    struct slot drawn;
};

int
LLVMFuzzerInitialize(int *argc, char ***argv) // NOLINT(readability-non-const-parameter)
{
    strlist_add(&words, "");
    for (int i = 1; i < *argc; i++) {
        const char *path = str_after((*argv)[i], "-dict=");
        FILE *file = path ? fopen(path, "r") : NULL;
        for (char line[512]; file && fgets(line, sizeof line, file);) {
            AUTO_JSON json_object *word = js_parse(line, strcspn(line, "\n"), NULL);
            if (js_string(word, "")) {
                strlist_add(&words, js_string(word, ""));
            }
        }
        if (file) {
            fclose(file);
        }
    }
    return 0;
}

static size_t
below(struct rng *rng, size_t limit)
{
    return rng_next(rng) % limit;
}

static void visit(struct draw *, json_object *parent, const char *label);

static void
consider(struct draw *draw, struct slot slot)
{
    const struct slot *like = draw->like;
    bool fits = !like || (!like->name == !slot.name && str_eq(like->label, slot.label));
    if (fits && below(draw->rng, ++draw->seen) == 0) {
        draw->drawn = slot;
    }
    visit(draw, slot.value, slot.label);
}

static void
visit(struct draw *draw, json_object *parent, const char *label)
{
    JS_FOR_EACH_FIELD (field, parent) {
        consider(draw, (struct slot){parent, field.name, 0, field.name, field.value});
    }
    JS_FOR_EACH (item, parent) {
        consider(draw, (struct slot){parent, NULL, item_index, label, item});
    }
}

/* The result has no 'parent' if there was nothing to draw. */
static struct slot
draw_slot(struct rng *rng, json_object *root, const struct slot *like)
{
    struct draw draw = {.rng = rng, .like = like};
    visit(&draw, root, "");
    return draw.drawn;
}

static void
put(const struct slot *slot, json_object *value)
{
    if (slot->name) {
        js_set(slot->parent, slot->name, value);
    } else {
        json_object_array_put_idx(slot->parent, slot->index, value);
    }
}

static json_object *
any_word(struct rng *rng)
{
    return json_object_new_string(words.items[below(rng, words.count)]);
}

static json_object *
any_number(struct rng *rng)
{
    static const int64_t edges[] = {0,     1,     -1,        100,       101,       65535,
                                    65536, 10000, INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN};
    return json_object_new_int64(below(rng, 3) ? (int64_t) below(rng, below(rng, 2) ? 5 : 101)
                                               : edges[below(rng, ARRAY_SIZE(edges))]);
}

static json_object *
any_value(struct rng *rng)
{
    static const char *const others[] = {"null", "true", "false", "{}",
                                         "[]",   "[{}]", "0.5",   "1e99"};
    const char *other = others[below(rng, ARRAY_SIZE(others))];
    return below(rng, 2)   ? js_parse(other, strlen(other), NULL)
           : below(rng, 2) ? any_word(rng)
                           : any_number(rng);
}

static json_object *
mutate_string(const char *string)
{
    char bytes[LONGEST_STRING + 1];
    size_t size = strnlen(string, LONGEST_STRING);
    memcpy(bytes, string, size);
    bytes[LLVMFuzzerMutate((uint8_t *) bytes, size, LONGEST_STRING)] = '\0';
    return json_object_new_string(bytes);
}

/* Changes a scalar within its type, or adds to a container. */
static void
vary(struct rng *rng, const struct slot *slot)
{
    json_object *value = slot->value;
    if (js_string(value, "")) {
        put(slot, below(rng, 3) ? mutate_string(js_string(value, "")) : any_word(rng));
    } else if (js_object(value, "")) {
        js_set(value, words.items[below(rng, words.count)], any_value(rng));
    } else if (js_length(value)) {
        js_append(value, js_copy(js_at(value, below(rng, js_length(value)))));
    } else if (json_object_is_type(value, json_type_boolean)) {
        put(slot, json_object_new_boolean(!js_bool(value, "", false)));
    } else {
        put(slot, json_object_is_type(value, json_type_int) ? any_number(rng) : any_value(rng));
    }
}

/* Takes from 'donor' what stands in the same role: whole, or one more field or item of it. */
static void
graft(struct rng *rng, const struct slot *slot, json_object *donor)
{
    struct slot like = draw_slot(rng, donor, slot);
    AUTO_JSON json_object *copy = js_copy(like.value);
    if (js_object(slot->value, "") && js_object(copy, "") && below(rng, 4)) {
        JS_FOR_EACH_FIELD (field, copy) {
            if (below(rng, 2)) {
                js_set(slot->value, field.name, json_object_get(field.value));
            }
        }
    } else if (js_array(slot->value, "") && js_length(copy) && below(rng, 4)) {
        js_append(slot->value, json_object_get(js_at(copy, below(rng, js_length(copy)))));
    } else if (copy) {
        put(slot, STEAL(copy));
    }
}

static void
edit(struct rng *rng, const struct slot *slot, json_object *root)
{
    size_t choice = below(rng, 10);
    if (choice < 5) {
        vary(rng, slot);
    } else if (choice < 7) {
        graft(rng, slot, root);
    } else if (choice == 7) {
        put(slot, below(rng, 2) ? any_value(rng) : js_copy(draw_slot(rng, root, NULL).value));
    } else if (slot->name) {
        AUTO_FREE char *name = xstrdup(slot->name);
        if (choice == 8) {
            AUTO_JSON json_object *other = below(rng, 2) ? any_word(rng) : mutate_string(name);
            js_set(slot->parent, js_string(other, ""), js_copy(slot->value));
        } else {
            js_unset(slot->parent, name);
        }
    } else {
        json_object_array_del_idx(slot->parent, slot->index, 1);
    }
}

/* Returns the size, or 0 if it does not fit. */
static size_t
write_out(json_object *root, uint8_t *out, size_t room)
{
    const char *text = js_dump(root);
    size_t size = strnlen(text, room + 1);
    if (size > room) {
        return 0;
    }
    memcpy(out, text, size);
    return size;
}

size_t
LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    struct rng rng = {seed};
    AUTO_JSON json_object *root = fuzz_object(data, size);
    struct slot slot = draw_slot(&rng, root, NULL);
    if (!slot.parent) {
        return LLVMFuzzerMutate(data, size, room);
    }
    edit(&rng, &slot, root);
    return write_out(root, data, room);
}

size_t
LLVMFuzzerCustomCrossOver(const uint8_t *a, size_t a_size, const uint8_t *b, size_t b_size,
                          uint8_t *out, size_t room, unsigned seed)
{
    struct rng rng = {seed};
    AUTO_JSON json_object *root = fuzz_object(a, a_size);
    AUTO_JSON json_object *donor = fuzz_object(b, b_size);
    struct slot slot = draw_slot(&rng, root, NULL);
    if (!slot.parent || !donor) {
        return 0;
    }
    graft(&rng, &slot, donor);
    return write_out(root, out, room);
}
