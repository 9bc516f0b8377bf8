/* Sampling without a sort. Top-k and top-p each come down to a least logit that stays, which is
 * found by bisection over the bits of a float. */
#include "device/cpu/kernels/sample.h"

#include "device/cpu/kernels/softmax.h"
#include "device/logit_rank.h"

/* The tokens that may yet be drawn: those whose logits are `least` or more. */
struct field {
    struct row logits;
    float least;
    float largest;
    float temperature;
};

/* A token's probability over the likeliest's. */
ALWAYS_INLINE vector weights_of(const struct field *field, vector logits)
{
    return vector_exp((logits - field->largest) / field->temperature);
}

enum measure {
    BY_COUNT,
    BY_WEIGHT,
};

/* Of the tokens whose logits are `least` or more. */
static double measure_from(const struct field *field, float least, enum measure measure)
{
    double total = 0;
    for (size_t start = 0; start < field->logits.width; start += SHORT_RUN) {
        size_t end = least_of(start + SHORT_RUN, field->logits.width);
        vector sum = vector_of(0);
        for (size_t column = start; column < end; column += LANES) {
            vector logits = row_load_or(field->logits, column, NAN);
            vector terms = measure == BY_WEIGHT ? weights_of(field, logits) : vector_of(1);
            sum += vector_select(logits >= least, terms, vector_of(0));
        }
        total += vector_sum(sum);
    }
    return total;
}

/* Keeps the fewest of the likeliest tokens whose measure reaches `limit`. */
static void narrow_field(struct field *field, enum measure measure, double limit)
{
    uint32_t low = logit_rank(field->least);
    uint32_t high = logit_rank(field->largest);
    while (low < high) {
        uint32_t middle = high - (high - low) / 2;
        if (measure_from(field, logit_of_rank(middle), measure) >= limit) {
            low = middle;
        } else {
            high = middle - 1;
        }
    }
    field->least = logit_of_rank(low);
}

/* The token with the most weight / wait. A wait is above its uniform number, which rules most
 * tokens out before the logarithm. */
static int32_t race(const struct field *field, uint64_t draw_seed, int32_t likeliest)
{
    int32_t leader = likeliest;
    float lead = 0;
    for (size_t column = 0; column < field->logits.width; column += LANES) {
        vector logits = row_load_or(field->logits, column, NAN);
        vector_mask stays = logits >= field->least;
        if (!vector_any(stays)) {
            continue;
        }
        vector weights = vector_select(stays, weights_of(field, logits), vector_of(0));
        for (size_t lane = 0; lane < LANES; lane++) {
            float uniform = sample_uniform(draw_seed, (uint32_t)(column + lane));
            float pace = weights[lane] > lead * uniform ? weights[lane] / -log1pf(-uniform) : 0;
            if (pace > lead) {
                lead = pace;
                leader = (int32_t)(column + lane);
            }
        }
    }
    return leader;
}

static int32_t draw(struct row logits, const struct sample_rule *rule)
{
    struct field field = {logits, .least = -INFINITY, .temperature = rule->temperature};
    int32_t likeliest = 0;
    rank_logits(logits, (struct ranking){1, 0, &field.largest, &likeliest});
    if (rule->temperature == 0 || rule->top_k == 1) {
        return likeliest;
    }
    if (rule->top_k > 0) {
        narrow_field(&field, BY_COUNT, rule->top_k);
    }
    if (rule->top_p < 1) {
        narrow_field(&field, BY_WEIGHT, rule->top_p * measure_from(&field, field.least, BY_WEIGHT));
    }
    return race(&field, random_word(rule->seed, rule->position), likeliest);
}

static void list_alternatives(struct row logits, double log_sum, size_t count,
                              struct sampled_token *alternatives)
{
    float best[SAMPLE_MOST_ALTERNATIVES] = {0};
    int32_t ids[SAMPLE_MOST_ALTERNATIVES] = {0};
    rank_logits(logits, (struct ranking){count, 0, best, ids});
    for (size_t place = 0; place < count; place++) {
        alternatives[place] = (struct sampled_token){ids[place], (float)(best[place] - log_sum)};
    }
}

static void sample_row(const struct sample_args *args, size_t row)
{
    const struct sample_rule *rule = &args->rules[row];
    struct row logits = row_at(args->logits, args->type, row * args->width, args->width);
    float largest = largest_logit(logits);
    double log_sum = largest + log(sum_exponentials(logits, largest, false));
    if (rule->alternative_count > 0) {
        list_alternatives(logits, log_sum, (size_t)rule->alternative_count,
                          args->alternatives + row * SAMPLE_MOST_ALTERNATIVES);
    }
    for (int32_t index = 0; index < rule->banned_count; index++) {
        row_set(logits, (size_t)args->banned_ids[rule->first_banned + index], -INFINITY);
    }
    int32_t id = draw(logits, rule);
    args->tokens[row] = (struct sampled_token){id, (float)(row_get(logits, (size_t)id) - log_sum)};
}

enum status sample_rows(struct stream *stream, const struct sample_args *args, struct error *error)
{
    (void)error;
#pragma omp parallel for schedule(dynamic)                                                         \
    num_threads(threads_for(stream, args->row_count * args->width))
    for (size_t row = 0; row < args->row_count; row++) {
        sample_row(args, row);
    }
    return STATUS_OK;
}
