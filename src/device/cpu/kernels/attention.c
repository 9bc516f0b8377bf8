/* Attention a block of scores at a time, as in FlashAttention-2 (Dao, 2023).
 *
 * Forward, queries lie along the lanes of a panel and keys down its rows. So a softmax runs down
 * the rows with no sum across lanes, and keys and values are never transposed. Backward, the two
 * trade places, since a task there owns keys.
 *
 * The backward pass needs five products if one task takes a whole sequence for one key head, and
 * so owns those queries' gradients too. Where such tasks are too few for the threads, or too long
 * for the scratch, blocks of keys and of queries are tasks apart, for seven products. Both ways add
 * the same terms in the same order, so the choice changes no bit. */
#include <omp.h>

#include "device/cpu/kernels/mask.h"
#include "device/cpu/kernels/tile.h"

#define SPAN ((size_t)192)   /* tokens that a task holds along lanes */
#define CHUNK ((size_t)96)   /* tokens of the other side that it meets at a time */
#define ROW_GAP ((size_t)16) /* keeps rows a power of two long out of each other's cache sets */
#define PANEL_COUNT (SPAN / PANEL)
#define LONGEST_ROW (CPU_LARGEST_HEAD + ROW_GAP)
#define PANEL_FLOATS (CPU_LARGEST_HEAD * PANEL)

/* A sequence's place in a run of tokens. */
struct tokens {
    size_t start;
    size_t length;
};

/* One head of one sequence. Tokens count from the sequence's start. */
struct task {
    const struct attention_forward_args *args;
    struct tokens queries;
    struct tokens keys;
    size_t head; /* of the queries */
    size_t key_head;
    size_t head_size;
    size_t row_stride; /* of widened rows */
    float scale;
    struct mask mask;
};

static enum status check(const struct device *device, const struct attention_shape *shape,
                         struct error *error)
{
    (void)device;
    if (shape->type != ELEMENT_FP32 && shape->type != ELEMENT_BF16 && shape->type != ELEMENT_FP16) {
        return FAIL(error, STATUS_UNSUPPORTED, "attention on the CPU takes fp32, bf16 or fp16");
    }
    if (shape->head_size == 0 || shape->head_size % 2 != 0 || shape->head_size > CPU_LARGEST_HEAD) {
        return FAIL(error, STATUS_UNSUPPORTED,
                    "attention on the CPU takes even head sizes up to %d, not %zu",
                    CPU_LARGEST_HEAD, shape->head_size);
    }
    if (shape->key_heads == 0 || shape->query_heads % shape->key_heads != 0) {
        return FAIL(error, STATUS_UNSUPPORTED, "%zu query heads cannot share %zu key heads evenly",
                    shape->query_heads, shape->key_heads);
    }
    return STATUS_OK;
}

static size_t group_size(const struct attention_shape *shape)
{
    return shape->query_heads / shape->key_heads;
}

static struct tokens tokens_at(const int32_t *offsets, size_t sequence)
{
    return (struct tokens){(size_t)offsets[sequence],
                           (size_t)(offsets[sequence + 1] - offsets[sequence])};
}

static struct tokens sequence_queries(const struct attention_forward_args *args, size_t sequence)
{
    return tokens_at(args->offsets, sequence);
}

static struct tokens sequence_keys(const struct attention_forward_args *args, size_t sequence)
{
    return tokens_at(args->key_offsets != NULL ? args->key_offsets : args->offsets, sequence);
}

static struct task task_create(const struct attention_forward_args *args, size_t sequence,
                               size_t head)
{
    return (struct task){
        .args = args,
        .queries = sequence_queries(args, sequence),
        .keys = sequence_keys(args, sequence),
        .head = head,
        .key_head = head / group_size(&args->shape),
        .head_size = args->shape.head_size,
        .row_stride = round_up(args->shape.head_size, LANES) + ROW_GAP,
        .scale = 1 / sqrtf((float)args->shape.head_size),
        .mask = mask_of(&args->dropout),
    };
}

/* `count` tokens of one head, or as many as the sequence has left. */
static struct block tokens_of(const struct task *task, struct tokens tokens, struct heads heads,
                              size_t head, size_t first, size_t count)
{
    struct block whole = {heads.elements, task->args->shape.type, .stride = heads.stride};
    return block_part(whole, tokens.start + first, head * task->head_size,
                      least_of(count, tokens.length - first), task->head_size);
}

static struct block queries_of(const struct task *task, struct heads heads, size_t first,
                               size_t count)
{
    return tokens_of(task, task->queries, heads, task->head, first, count);
}

static struct block keys_of(const struct task *task, struct heads heads, size_t first, size_t count)
{
    return tokens_of(task, task->keys, heads, task->key_head, first, count);
}

/* The place of a token in `log_sums` and `scratch`. */
static size_t statistic_index(const struct task *task, size_t token)
{
    return task->head * task->args->token_count + task->queries.start + token;
}

/* The end of the keys that the queries before `end_query` see. */
static size_t end_of_keys(const struct task *task, size_t end_query)
{
    return task->args->sees_ahead ? task->keys.length : end_query;
}

/* The first query, from `first` on, that sees `key`. */
static size_t first_to_see(const struct task *task, size_t key, size_t first)
{
    return key > first && !task->args->sees_ahead ? key : first;
}

/* Of one query's probabilities, from `key` on. */
ALWAYS_INLINE vector dropout_factors(const struct task *task, size_t query, size_t key)
{
    return mask_factors(task->mask,
                        attention_dropout_index(task->queries.start + query, task->head, key));
}

/* The part of a panel's scores that is worked on. A sentence's last panel is mostly empty. */
struct scored {
    size_t rows;
    size_t lanes;
};

static size_t lanes_from(struct tokens tokens, size_t first)
{
    return round_up(least_of(PANEL, tokens.length - first), LANES);
}

/* scores[rows][lanes] = rows[rows][head_size] x panel[head_size][lanes] */
static void score(const struct task *task, const float *rows, struct scored size,
                  const float *panel, float *scores)
{
    tile_multiply(&(struct tile_product){.rows = size.rows,
                                         .columns = size.lanes,
                                         .depth = task->head_size,
                                         .left = rows,
                                         .left_row_stride = task->row_stride,
                                         .left_depth_stride = 1,
                                         .right = panel,
                                         .right_stride = PANEL,
                                         .output = scores,
                                         .output_stride = PANEL});
}

/* panel[head_size][lanes] += the transpose of rows[rows][head_size] x weights[rows][lanes] */
static void mix(const struct task *task, const float *rows, struct scored size,
                const float *weights, float *panel)
{
    tile_multiply(&(struct tile_product){.rows = task->head_size,
                                         .columns = size.lanes,
                                         .depth = size.rows,
                                         .left = rows,
                                         .left_row_stride = 1,
                                         .left_depth_stride = task->row_stride,
                                         .right = weights,
                                         .right_stride = PANEL,
                                         .output = panel,
                                         .output_stride = PANEL,
                                         .accumulate = true});
}

static void panel_clear(const struct task *task, float *panel)
{
    row_clear(row_of_floats(panel, round_up(task->head_size, TILE_ROWS) * PANEL));
}

/* The softmax of a panel of queries, over the keys so far. */
struct query_panel {
    float queries[PANEL_FLOATS];
    float outputs[PANEL_FLOATS]; /* not yet divided by `sums` */
    float largest[PANEL];        /* score, before scaling */
    float sums[PANEL];
};

struct forward_space {
    struct query_panel panels[PANEL_COUNT];
    float keys[CHUNK * LONGEST_ROW];
    float values[CHUNK * LONGEST_ROW];
    float scores[CHUNK * PANEL];
};

static void hide_later_keys(float *scores, struct scored size, size_t first_key, size_t first_query)
{
    size_t first_hidden = first_query >= first_key ? first_query - first_key + 1 : 0;
    for (size_t key = first_hidden; key < size.rows; key++) {
        for (size_t lane = 0; lane < size.lanes; lane += LANES) {
            float *place = scores + key * PANEL + lane;
            vector_mask is_later =
                vector_count_from((float)lane) < (float)(first_key + key - first_query);
            vector_store(place, vector_select(is_later, vector_of(-INFINITY), vector_load(place)));
        }
    }
}

static void scale_lanes(const struct task *task, float *panel, size_t lane, vector factor)
{
    for (size_t row = 0; row < task->head_size; row++) {
        float *place = panel + row * PANEL + lane;
        vector_store(place, factor * vector_load(place));
    }
}

/* Turns scores into exponentials, and moves what the panel has summed to the new largest score. */
static void advance_softmax(const struct task *task, struct query_panel *panel, float *scores,
                            struct scored size)
{
    float scale = task->scale;
    for (size_t lane = 0; lane < size.lanes; lane += LANES) {
        vector earlier = vector_load(panel->largest + lane);
        vector largest = earlier;
        for (size_t key = 0; key < size.rows; key++) {
            largest = vector_max(vector_load(scores + key * PANEL + lane), largest);
        }
        vector sum = vector_of(0);
        for (size_t key = 0; key < size.rows; key++) {
            float *place = scores + key * PANEL + lane;
            vector exponential = vector_exp((vector_load(place) - largest) * scale);
            vector_store(place, exponential);
            sum += exponential;
        }
        vector shrink = vector_exp((earlier - largest) * scale);
        vector_store(panel->largest + lane, largest);
        vector_store(panel->sums + lane, shrink * vector_load(panel->sums + lane) + sum);
        scale_lanes(task, panel->outputs, lane, shrink);
    }
}

static void drop_scores(const struct task *task, float *scores, size_t key_count, size_t first_key,
                        size_t first_query)
{
    for (size_t query = 0; query < least_of(PANEL, task->queries.length - first_query); query++) {
        for (size_t key = 0; key < key_count; key += LANES) {
            vector factors = dropout_factors(task, first_query + query, first_key + key);
            for (size_t lane = 0; lane < least_of(LANES, key_count - key); lane++) {
                scores[(key + lane) * PANEL + query] *= factors[lane];
            }
        }
    }
}

static void start_queries(const struct task *task, size_t first, struct query_panel *panel)
{
    block_to_panel(queries_of(task, task->args->queries, first, PANEL), panel->queries);
    panel_clear(task, panel->outputs);
    for (size_t lane = 0; lane < PANEL; lane++) {
        panel->largest[lane] = -INFINITY;
        panel->sums[lane] = 0;
    }
}

static void finish_queries(const struct task *task, size_t first, struct query_panel *panel)
{
    struct block output = queries_of(task, task->args->output, first, PANEL);
    for (size_t lane = 0; lane < output.height && task->keys.length > 0; lane += LANES) {
        scale_lanes(task, panel->outputs, lane, 1 / vector_load(panel->sums + lane));
    }
    block_from_panel(output, panel->outputs);
    float *log_sums = task->args->log_sums + statistic_index(task, first);
    for (size_t lane = 0; lane < output.height; lane++) {
        log_sums[lane] = panel->largest[lane] * task->scale + logf(panel->sums[lane]);
    }
}

static void forward_span(const struct task *task, size_t first, struct forward_space *space)
{
    const struct attention_forward_args *args = task->args;
    size_t end = least_of(first + SPAN, task->queries.length);
    for (size_t query = first; query < end; query += PANEL) {
        start_queries(task, query, &space->panels[(query - first) / PANEL]);
    }
    for (size_t key = 0; key < end_of_keys(task, end); key += CHUNK) {
        block_widen(keys_of(task, args->keys, key, CHUNK), space->keys, task->row_stride);
        block_widen(keys_of(task, args->values, key, CHUNK), space->values, task->row_stride);
        for (size_t query = first_to_see(task, key, first); query < end; query += PANEL) {
            struct query_panel *panel = &space->panels[(query - first) / PANEL];
            size_t key_count =
                least_of(CHUNK, end_of_keys(task, least_of(query + PANEL, end)) - key);
            struct scored size = {key_count, lanes_from(task->queries, query)};
            score(task, space->keys, size, panel->queries, space->scores);
            if (!args->sees_ahead) {
                hide_later_keys(space->scores, size, key, query);
            }
            advance_softmax(task, panel, space->scores, size);
            if (task->mask.is_active) {
                drop_scores(task, space->scores, key_count, key, query);
            }
            mix(task, space->values, size, space->scores, panel->outputs);
        }
    }
    for (size_t query = first; query < end; query += PANEL) {
        finish_queries(task, query, &space->panels[(query - first) / PANEL]);
    }
}

static int attention_threads(const struct stream *stream, const struct attention_forward_args *args)
{
    return threads_for(stream, args->token_count * args->shape.query_heads * args->shape.head_size);
}

static enum status forward(struct stream *stream, const struct attention_forward_args *args,
                           struct error *error)
{
    TRY(check(stream->device, &args->shape, error));
    size_t head_count = args->shape.query_heads;
#pragma omp parallel num_threads(attention_threads(stream, args))
    for (size_t sequence = 0; sequence < args->sequence_count; sequence++) {
        size_t span_count = divide_up(sequence_queries(args, sequence).length, SPAN);
        /* The last queries see the most keys, so they go first. */
#pragma omp for schedule(dynamic) nowait
        for (size_t index = 0; index < span_count * head_count; index++) {
            struct task task = task_create(args, sequence, index % head_count);
            size_t first = (span_count - 1 - index / head_count) * SPAN;
            forward_span(&task, first, cpu_scratch(stream, omp_get_thread_num()));
        }
    }
    return STATUS_OK;
}

struct key_panel {
    float keys[PANEL_FLOATS];
    float values[PANEL_FLOATS];
    float key_gradients[PANEL_FLOATS];
    float value_gradients[PANEL_FLOATS];
};

struct backward_space {
    struct key_panel panels[PANEL_COUNT];
    float keys[SPAN * LONGEST_ROW];
    float queries[CHUNK * LONGEST_ROW];
    float output_gradients[CHUNK * LONGEST_ROW];
    float probabilities[CHUNK * PANEL];
    float score_gradients[CHUNK * PANEL];
    float query_gradients[]; /* the rest of the scratch: [head of the group][token][row_stride] */
};

_Static_assert(sizeof(struct backward_space) + SPAN * LONGEST_ROW * sizeof(float) <=
                   CPU_SCRATCH_BYTES,
               "a span of queries' gradients fits a thread's scratch");

/* A span of keys, with every query from `first_query` to `end_query` that sees them. */
struct meeting {
    const struct attention_backward_args *args;
    struct backward_space *space;
    size_t head_count; /* of the queries, from the task's on: a whole group, or one */
    size_t first_key;
    size_t first_query;
    size_t end_query;
    bool wants_key_gradients;
    bool wants_query_gradients;
};

/* Of one head of the group, for the meeting's queries. */
static float *query_gradients_of(const struct task *task, const struct meeting *meeting)
{
    size_t member = task->head % meeting->head_count;
    size_t height = round_up(meeting->end_query - meeting->first_query, TILE_ROWS);
    return meeting->space->query_gradients + member * height * task->row_stride;
}

/* Turns scores into probabilities after dropout, and their gradients into the scores'.
 * `has_dropout` is a constant at each call. */
ALWAYS_INLINE void softmax_backward(const struct task *task, const struct meeting *meeting,
                                    size_t key, size_t query, struct scored size, bool has_dropout)
{
    const float *log_sums = task->args->log_sums + statistic_index(task, query);
    const float *overlaps = meeting->args->scratch + statistic_index(task, query);
    vector scale = vector_of(task->scale);
    for (size_t row = 0; row < size.rows; row++) {
        vector shift = vector_of(-log_sums[row]);
        vector overlap = vector_of(overlaps[row]);
        size_t visible_count = end_of_keys(task, query + row + 1) - key;
        for (size_t lane = 0; lane < size.lanes; lane += LANES) {
            float *scores = meeting->space->probabilities + row * PANEL + lane;
            float *gradients = meeting->space->score_gradients + row * PANEL + lane;
            vector probability = vector_exp(vector_multiply_add(vector_load(scores), scale, shift));
            if (visible_count < PANEL) {
                vector_mask is_visible = vector_count_from((float)lane) < (float)visible_count;
                probability = vector_select(is_visible, probability, vector_of(0));
            }
            vector kept = probability;
            vector gradient = vector_load(gradients);
            if (has_dropout) {
                vector factors = dropout_factors(task, query + row, key + lane);
                kept *= factors;
                gradient *= factors;
            }
            vector_store(scores, kept);
            vector_store(gradients, probability * ((gradient - overlap) * scale));
        }
    }
}

/* One panel of keys, with the chunk of queries from `chunk_start` that is in the scratch. */
static void meet_panel(const struct task *task, const struct meeting *meeting, size_t key,
                       size_t chunk_start, size_t chunk_end)
{
    struct backward_space *space = meeting->space;
    struct key_panel *panel = &space->panels[(key - meeting->first_key) / PANEL];
    size_t stride = task->row_stride;
    size_t query = first_to_see(task, key, chunk_start);
    struct scored size = {chunk_end - query, lanes_from(task->keys, key)};
    const float *queries = space->queries + (query - chunk_start) * stride;
    const float *output_gradients = space->output_gradients + (query - chunk_start) * stride;
    score(task, queries, size, panel->keys, space->probabilities);
    score(task, output_gradients, size, panel->values, space->score_gradients);
    if (task->mask.is_active) {
        softmax_backward(task, meeting, key, query, size, true);
    } else {
        softmax_backward(task, meeting, key, query, size, false);
    }
    if (meeting->wants_key_gradients) {
        mix(task, output_gradients, size, space->probabilities, panel->value_gradients);
        mix(task, queries, size, space->score_gradients, panel->key_gradients);
    }
    if (meeting->wants_query_gradients) {
        float *sums = query_gradients_of(task, meeting) + (query - meeting->first_query) * stride;
        const float *keys = space->keys + (key - meeting->first_key) * stride;
        tile_multiply(&(struct tile_product){.rows = size.rows,
                                             .columns = task->head_size,
                                             .depth = least_of(PANEL, task->keys.length - key),
                                             .left = space->score_gradients,
                                             .left_row_stride = PANEL,
                                             .left_depth_stride = 1,
                                             .right = keys,
                                             .right_stride = stride,
                                             .output = sums,
                                             .output_stride = stride,
                                             .accumulate = key > 0});
    }
}

static void meet_head(const struct task *task, const struct meeting *meeting)
{
    size_t first_key = meeting->first_key;
    size_t first = first_to_see(task, first_key, meeting->first_query);
    for (size_t query = first; query < meeting->end_query; query += CHUNK) {
        block_widen(queries_of(task, task->args->queries, query, CHUNK), meeting->space->queries,
                    task->row_stride);
        block_widen(queries_of(task, meeting->args->output_gradient, query, CHUNK),
                    meeting->space->output_gradients, task->row_stride);
        size_t chunk_end = least_of(query + CHUNK, meeting->end_query);
        size_t end_key = least_of(first_key + SPAN, end_of_keys(task, chunk_end));
        for (size_t key = first_key; key < end_key; key += PANEL) {
            meet_panel(task, meeting, key, query, chunk_end);
        }
    }
}

static void start_keys(const struct task *task, const struct meeting *meeting)
{
    const struct attention_forward_args *args = task->args;
    size_t first = meeting->first_key;
    for (size_t key = first; key < least_of(first + SPAN, task->keys.length); key += PANEL) {
        struct key_panel *panel = &meeting->space->panels[(key - first) / PANEL];
        block_to_panel(keys_of(task, args->keys, key, PANEL), panel->keys);
        block_to_panel(keys_of(task, args->values, key, PANEL), panel->values);
        if (meeting->wants_key_gradients) {
            panel_clear(task, panel->key_gradients);
            panel_clear(task, panel->value_gradients);
        }
    }
    if (meeting->wants_query_gradients) {
        block_widen(keys_of(task, args->keys, first, SPAN), meeting->space->keys, task->row_stride);
    }
}

static void finish_keys(const struct task *task, const struct meeting *meeting)
{
    const struct attention_backward_args *args = meeting->args;
    size_t first = meeting->first_key;
    for (size_t key = first; key < least_of(first + SPAN, task->keys.length); key += PANEL) {
        const struct key_panel *panel = &meeting->space->panels[(key - first) / PANEL];
        block_from_panel(keys_of(task, args->key_gradient, key, PANEL), panel->key_gradients);
        block_from_panel(keys_of(task, args->value_gradient, key, PANEL), panel->value_gradients);
    }
}

static void meet_group(struct task task, const struct meeting *meeting)
{
    start_keys(&task, meeting);
    for (size_t end = task.head + meeting->head_count; task.head < end; task.head++) {
        meet_head(&task, meeting);
    }
    if (meeting->wants_key_gradients) {
        finish_keys(&task, meeting);
    }
}

static void store_query_gradients(const struct task *task, const struct meeting *meeting)
{
    struct block target = queries_of(task, meeting->args->query_gradient, meeting->first_query,
                                     meeting->end_query - meeting->first_query);
    const float *sums = query_gradients_of(task, meeting);
    for (size_t row = 0; row < target.height; row++) {
        if (task->keys.length == 0) {
            row_clear(block_row(target, row));
        } else {
            row_copy(block_row(target, row),
                     row_of_floats(sums + row * task->row_stride, task->head_size));
        }
    }
}

/* Finishes the gradients of the meeting's queries, by meeting every key that they see. */
static void meet_all_keys(struct task task, struct meeting meeting)
{
    meeting.wants_query_gradients = true;
    size_t end_key = end_of_keys(&task, meeting.end_query);
    for (meeting.first_key = 0; meeting.first_key < end_key; meeting.first_key += SPAN) {
        meet_group(task, &meeting);
    }
    for (size_t end = task.head + meeting.head_count; task.head < end; task.head++) {
        store_query_gradients(&task, &meeting);
    }
}

/* Each output's product with its gradient: what a softmax's backward pass subtracts. */
static void find_overlaps(const struct attention_backward_args *args, size_t token)
{
    const struct attention_forward_args *run = &args->forward;
    size_t size = run->shape.head_size;
    for (size_t head = 0; head < run->shape.query_heads; head++) {
        struct row output = row_at(run->output.elements, run->shape.type,
                                   token * run->output.stride + head * size, size);
        struct row gradient = row_at(args->output_gradient.elements, run->shape.type,
                                     token * args->output_gradient.stride + head * size, size);
        args->scratch[head * run->token_count + token] = row_dot(output, gradient);
    }
}

/* The longest sequence that one task takes whole: it fits the scratch, and is at most two thirds
 * of a thread's share of the work, beyond which waiting for it costs more than two products. */
static size_t longest_whole(const struct attention_forward_args *args, int thread_count)
{
    double work = 0;
    for (size_t sequence = 0; sequence < args->sequence_count; sequence++) {
        size_t pair_count =
            sequence_queries(args, sequence).length * sequence_keys(args, sequence).length;
        work += (double)pair_count * (double)args->shape.key_heads;
    }
    size_t fair = thread_count > 1 ? (size_t)sqrt(2 * work / (3 * thread_count)) : SIZE_MAX;
    size_t token_bytes =
        group_size(&args->shape) * task_create(args, 0, 0).row_stride * sizeof(float);
    size_t fitting = (CPU_SCRATCH_BYTES - sizeof(struct backward_space)) / token_bytes;
    return least_of(fair, fitting - fitting % TILE_ROWS);
}

/* This and the next share their tasks among the threads that call them. */
static void backward_whole(struct meeting meeting, size_t sequence)
{
    const struct attention_forward_args *args = &meeting.args->forward;
    meeting.wants_key_gradients = true;
#pragma omp for schedule(dynamic) nowait
    for (size_t head = 0; head < args->shape.query_heads; head += meeting.head_count) {
        meet_all_keys(task_create(args, sequence, head), meeting);
    }
}

static void backward_split(struct meeting meeting, size_t sequence)
{
    const struct attention_forward_args *args = &meeting.args->forward;
    const struct attention_shape *shape = &args->shape;
    size_t group = meeting.head_count;
    size_t length = meeting.end_query;
    size_t span_count = divide_up(length, SPAN);
    size_t key_span_count = divide_up(sequence_keys(args, sequence).length, SPAN);
#pragma omp for schedule(dynamic) nowait
    for (size_t index = 0; index < key_span_count * shape->key_heads; index++) {
        struct meeting keys = meeting;
        keys.first_key = index / shape->key_heads * SPAN;
        keys.wants_key_gradients = true;
        meet_group(task_create(args, sequence, index % shape->key_heads * group), &keys);
    }
#pragma omp for schedule(dynamic) nowait
    for (size_t index = 0; index < span_count * shape->query_heads; index++) {
        struct meeting queries = meeting;
        queries.head_count = 1;
        queries.first_query = (span_count - 1 - index / shape->query_heads) * SPAN;
        queries.end_query = least_of(queries.first_query + SPAN, length);
        meet_all_keys(task_create(args, sequence, index % shape->query_heads), queries);
    }
}

static enum status backward(struct stream *stream, const struct attention_backward_args *args,
                            struct error *error)
{
    const struct attention_forward_args *run = &args->forward;
    TRY(check(stream->device, &run->shape, error));
    int thread_count = attention_threads(stream, run);
    size_t longest = longest_whole(run, thread_count);
#pragma omp parallel num_threads(thread_count)
    {
#pragma omp for
        for (size_t token = 0; token < run->token_count; token++) {
            find_overlaps(args, token);
        }
        for (size_t sequence = 0; sequence < run->sequence_count; sequence++) {
            struct meeting meeting = {.args = args,
                                      .space = cpu_scratch(stream, omp_get_thread_num()),
                                      .head_count = group_size(&run->shape),
                                      .end_query = sequence_queries(run, sequence).length};
            if (meeting.end_query > longest) {
                backward_split(meeting, sequence);
            } else if (meeting.end_query > 0 || sequence_keys(run, sequence).length > 0) {
                backward_whole(meeting, sequence);
            }
        }
    }
    return STATUS_OK;
}

const struct attention_ops VARIANT(cpu_attention_ops) = {
    .check = check,
    .forward = forward,
    .backward = backward,
};
