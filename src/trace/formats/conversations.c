/* WEKA's traces: an object for each conversation, whose times count from its own start. An entry
 * that has requests of its own is a subagent, and theirs count from that entry's time. */
#include <stdlib.h>

#include "device/random.h"
#include "trace/formats/formats.h"

enum {
    DEEPEST_SUBAGENT = 16,
};

struct turn_row {
    struct trace_row row;
    size_t first_hash; /* in the file's list, which may move while the conversation is read */
};

struct conversation {
    struct json_walk *walk;
    struct row_key name;
    uint32_t block_size;
    bool has_global_hashes;
    uint64_t subagent_requests;
};

static void read_entries(struct conversation *conversation, struct row_key parent, size_t depth);

/* Returns the id that the next entry follows. */
static struct row_key add_turn(struct conversation *conversation, struct row_key parent,
                               size_t first_hash, size_t depth)
{
    struct trace_file *file = conversation->walk->file;
    json_rows_finish(conversation->walk);
    if (depth > 0 && !file->source->has_subagents) {
        conversation->subagent_requests++;
        return parent;
    }
    struct turn_row turn = {file->draft.row, first_hash};
    turn.row.hash_count -= first_hash;
    turn.row.id = (struct row_key){true, file->turn_count};
    turn.row.parent = parent;
    APPEND(file->turns, file->turn_count, turn);
    return turn.row.id;
}

static struct row_key read_entry(struct conversation *conversation, struct row_key parent,
                                 size_t depth)
{
    struct trace_file *file = conversation->walk->file;
    struct scanner *scanner = &conversation->walk->scanner;
    size_t first_hash = file->hashes.count;
    size_t first_turn = file->turn_count;
    bool is_subagent = false;
    bool more = scan_open(scanner, '{');
    draft_begin(file, scanner->line);
    for (; more; more = scan_more(scanner, '}')) {
        struct snippet key = scan_key(scanner);
        if (snippet_equals(key, "requests") && depth == DEEPEST_SUBAGENT) {
            scan_fail(scanner, scanner->at, "subagents nested at most 16 deep");
        } else if (snippet_equals(key, "requests")) {
            struct row_draft own = file->draft;
            read_entries(conversation, parent, depth + 1);
            file->draft = own;
            is_subagent = true;
        } else {
            json_rows_take_member(conversation->walk, key);
        }
    }
    if (!is_subagent) {
        return add_turn(conversation, parent, first_hash, depth);
    }
    for (size_t index = first_turn; index < file->turn_count; index++) {
        file->turns[index].row.time_s += file->draft.row.time_s;
    }
    return parent;
}

static void read_entries(struct conversation *conversation, struct row_key parent, size_t depth)
{
    struct scanner *scanner = &conversation->walk->scanner;
    for (bool more = scan_open(scanner, '['); more; more = scan_more(scanner, ']')) {
        parent = read_entry(conversation, parent, depth);
    }
}

static void read_member(struct conversation *conversation, struct snippet key)
{
    struct trace_file *file = conversation->walk->file;
    struct scanner *scanner = &conversation->walk->scanner;
    if (snippet_equals(key, "requests")) {
        read_entries(conversation, (struct row_key){0}, 0);
    } else if (snippet_equals(key, "id")) {
        conversation->name = (struct row_key){true, value_parse_id(scan_scalar(scanner))};
    } else if (snippet_equals(key, "hash_id_scope")) {
        conversation->has_global_hashes = snippet_equals(scan_scalar(scanner), "global");
    } else if (snippet_equals(key, "block_size")) {
        struct snippet text = scan_scalar(scanner);
        const char *expected = draft_set(file, ROLE_BLOCK_SIZE, text);
        conversation->block_size = file->draft.row.block_size;
        if (expected != NULL) {
            scan_fail(scanner, text.start, "a block size");
        }
    } else {
        scan_skip(scanner);
    }
}

static int compare_turns(const void *left, const void *right)
{
    const struct trace_row *first = &((const struct turn_row *)left)->row;
    const struct trace_row *second = &((const struct turn_row *)right)->row;
    if (first->time_s != second->time_s) {
        return first->time_s < second->time_s ? -1 : 1;
    }
    return (first->id.value > second->id.value) - (first->id.value < second->id.value);
}

/* Scope 0 is for conversations whose hashes are global. Ids must differ between those, so each
 * starts from its conversation's name. */
static void complete_turns(const struct conversation *conversation)
{
    struct trace_file *file = conversation->walk->file;
    if (file->source->has_subagents && file->turn_count > 1) {
        qsort(file->turns, file->turn_count, sizeof *file->turns, compare_turns);
    }
    file->conversation_count++;
    file->subagent_requests += conversation->subagent_requests;
    bool is_global = conversation->has_global_hashes && conversation->name.is_given;
    uint64_t first_id = is_global ? random_mix(conversation->name.value) : 0;
    for (size_t index = 0; index < file->turn_count; index++) {
        struct trace_row *row = &file->turns[index].row;
        row->hashes =
            row->hash_count > 0 ? file->hashes.items + file->turns[index].first_hash : NULL;
        row->block_size = conversation->block_size;
        row->scope = is_global ? 0 : file->conversation_count;
        row->session = conversation->name;
        row->id.value += first_id;
        row->parent.value += first_id;
    }
}

static void visit_conversation(struct json_walk *walk)
{
    struct conversation conversation = {.walk = walk};
    struct scanner *scanner = &walk->scanner;
    walk->file->hashes.count = 0;
    walk->file->turn_count = 0;
    walk->file->next_turn = 0;
    for (bool more = scan_open(scanner, '{'); more; more = scan_more(scanner, '}')) {
        read_member(&conversation, scan_key(scanner));
    }
    if (scanner->expected == NULL) {
        complete_turns(&conversation);
    }
}

enum status conversations_next(struct trace_file *file, bool *has_row, struct error *error)
{
    *has_row = true;
    while (*has_row && file->next_turn == file->turn_count) {
        TRY(json_rows_walk(file, visit_conversation, has_row, error));
    }
    if (*has_row) {
        file->draft = (struct row_draft){.row = file->turns[file->next_turn++].row};
    }
    return STATUS_OK;
}
