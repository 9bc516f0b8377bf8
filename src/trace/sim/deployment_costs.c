#include <math.h>

#include "base/file.h"
#include "base/number.h"
#include "model/config.h"
#include "trace/sim/deployment_parts.h"

/* Where nothing says what joins the ranks: an H100's NVLink. */
#define USUAL_LINK_BYTES_PER_S 450e9
#define USUAL_LINK_LATENCY_S 10e-6

static enum status read_preset(const char *name, struct model_shape *shape, struct error *error)
{
    struct decoder_config config = {0};
    enum status status = config_from_preset(name, &config, error);
    if (status == STATUS_OK) {
        status = model_shape_parse(name, config.source, shape, error);
    } else {
        error_prefix(error, "--model-config %s is no file or folder", name);
    }
    config_destroy(&config);
    return status;
}

enum status opening_read_model(const struct opening *opening, struct error *error)
{
    const char *name = opening->settings->model_config;
    struct deployment *deployment = opening->deployment;
    deployment->has_shape = name != NULL;
    if (name == NULL) {
        return STATUS_OK;
    }
    if (!file_exists(name)) {
        return read_preset(name, &deployment->shape, error);
    }
    struct path path =
        file_is_folder(name) ? path_join(name, CONFIG_FILE) : path_format("%s", name);
    json_object *config = NULL;
    TRY(json_read_file(path.text, &config, error));
    enum status status = model_shape_parse(path.text, config, &deployment->shape, error);
    json_object_put(config);
    TRY(status);
    return record_add_file(opening->record, path.text, error);
}

/* A layer sums its stream over the ranks twice. In a ring, each rank sends 2(n - 1)/n of the data,
 * and the latency is that of a whole all-reduce. */
static void add_collectives(const struct opening *opening)
{
    const struct deployment_settings *settings = opening->settings;
    struct deployment *deployment = opening->deployment;
    double ranks = (double)deployment->tensor_ranks;
    if (deployment->tensor_ranks == 1) {
        return;
    }
    double bytes_per_s = 1e9 * settings->link_gbytes_per_s;
    double latency_s = settings->link_latency_us / 1e6;
    if (!(latency_s > 0 || (latency_s == 0 && bytes_per_s > 0))) {
        latency_s = USUAL_LINK_LATENCY_S;
    }
    if (!(bytes_per_s > 0)) {
        bytes_per_s = settings->gpu != NULL ? deployment->roofline.card.link_bytes_per_s
                                            : USUAL_LINK_BYTES_PER_S;
        deployment->guess_count++;
        record_add_note(opening->record,
                        "The link between tensor ranks is taken to carry %g GB/s; --link-gbytes "
                        "sets it.",
                        bytes_per_s / 1e9);
    }
    double calls = 2 * deployment->shape.layer_count;
    double token_bytes = 2 * (ranks - 1) / ranks * deployment->shape.width * WEIGHT_BYTES;
    deployment->fleet.replica.costs.collectives =
        (struct linear_cost){calls * latency_s, calls * token_bytes / bytes_per_s};
    json_set_number(opening->record->settings, "link-gbytes", bytes_per_s / 1e9);
    json_set_number(opening->record->settings, "link-latency-us", round(1e9 * latency_s) / 1e3);
}

static enum status check_step_table(const struct opening *opening, struct error *error)
{
    const struct deployment_settings *settings = opening->settings;
    const struct deployment *deployment = opening->deployment;
    const struct step_table *table = &deployment->steps;
    if (deployment->tensor_ranks != 0 && deployment->tensor_ranks != table->tensor_ranks) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "the table in %s is for TP %zu, not %zu; fit one to a replay at that TP",
                    settings->costs, table->tensor_ranks, deployment->tensor_ranks);
    }
    if (deployment->has_shape && table->has_shape &&
        !model_shapes_cost_the_same(&deployment->shape, &table->shape)) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "the table in %s is for a model of another shape than %s; profile this one",
                    settings->costs, settings->model_config);
    }
    if (settings->link_gbytes_per_s > 0) {
        record_add_note(opening->record,
                        "The link is not used: this table's times include the collectives.");
    }
    if (deployment->engine != NULL && !string_equal(deployment->engine, table->engine)) {
        record_add_note(opening->record, "The table is of %s, and the replay's server is %s.",
                        table->engine, deployment->engine);
    }
    return STATUS_OK;
}

static enum status use_step_table(const struct opening *opening, struct error *error)
{
    const char *folder = opening->settings->costs;
    struct deployment *deployment = opening->deployment;
    struct step_table *table = &deployment->steps;
    TRY(step_table_read(folder, table, error));
    TRY(check_step_table(opening, error));
    deployment->tensor_ranks = table->tensor_ranks;
    deployment->engine = table->engine;
    deployment->title =
        pool_format(&opening->record->pool, "%s costs of %s", table->method, table->engine);
    deployment->fleet.replica.planning = table->planning;
    deployment->fleet.replica.costs =
        (struct costs){step_table_price, table, .intake = table->intake};
    return record_add_file(opening->record, path_join(folder, STEP_TABLE_FILE).text, error);
}

/* LLMServingSim keeps the tables of each TP in a folder named for it. */
static enum status use_layer_table(const struct opening *opening, const char *folder,
                                   struct error *error)
{
    struct deployment *deployment = opening->deployment;
    const char *name = path_name(folder);
    uint64_t own_ranks = 0;
    if (string_starts_with(name, "tp") && number_parse_unsigned(name + 2, &own_ranks) &&
        own_ranks != deployment->tensor_ranks) {
        return FAIL(error, STATUS_BAD_INPUT, "the tables in %s are for another TP; give --tp %s",
                    folder, name + 2);
    }
    deployment->title = "vLLM's costs by layer";
    deployment->fleet.replica.costs =
        (struct costs){.price = layer_table_price, .source = &deployment->layers};
    return layer_table_read(folder, &deployment->shape, deployment->tensor_ranks,
                            &deployment->layers, opening->record, error);
}

static void use_roofline(const struct opening *opening)
{
    struct deployment *deployment = opening->deployment;
    const struct card *card = &deployment->roofline.card;
    deployment->title = pool_format(&opening->record->pool, "roofline of %s", card->name);
    deployment->fleet.replica.costs =
        (struct costs){.price = roofline_price, .source = &deployment->roofline};
    deployment->guess_count++;
    record_add_note(opening->record,
                    "Step times are a roofline, and were not measured: %g%% of %s's %g TFLOP/s "
                    "and %g%% of its %g GB/s, with no overhead. assay trace profile makes a table.",
                    100 * ROOFLINE_ARITHMETIC_SHARE, card->name, card->flops / 1e12,
                    100 * ROOFLINE_MEMORY_SHARE, card->memory_bytes_per_s / 1e9);
}

/* Empty if there are none. */
static struct path find_layer_tables(const char *folder, size_t tensor_ranks)
{
    struct path inner = path_format("%s/tp%zu", folder, tensor_ranks);
    if (file_exists(path_join(folder, LAYER_TABLE_FILE).text)) {
        return path_format("%s", folder);
    }
    return file_exists(path_join(inner.text, LAYER_TABLE_FILE).text) ? inner : (struct path){0};
}

/* The two sources that know nothing of the model, and leave out the collectives. */
static enum status use_model(const struct opening *opening, struct error *error)
{
    const char *costs = opening->settings->costs;
    struct deployment *deployment = opening->deployment;
    deployment->tensor_ranks += deployment->tensor_ranks == 0;
    struct path folder = {0};
    if (costs != NULL) {
        folder = find_layer_tables(costs, deployment->tensor_ranks);
    }
    if (costs != NULL && *folder.text == '\0') {
        return FAIL(error, STATUS_BAD_INPUT,
                    "--costs %s is no folder with a " STEP_TABLE_FILE " or a " LAYER_TABLE_FILE
                    "; give the run folder of assay trace profile",
                    costs);
    }
    if (!deployment->has_shape) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "these costs need --model-config: the model's config.json, or a preset");
    }
    if (fmod(deployment->shape.query_heads, (double)deployment->tensor_ranks) != 0) {
        return FAIL(error, STATUS_BAD_INPUT, "--tp must divide the model's %g attention heads",
                    deployment->shape.query_heads);
    }
    if (costs != NULL) {
        TRY(use_layer_table(opening, folder.text, error));
    } else {
        use_roofline(opening);
    }
    add_collectives(opening);
    return STATUS_OK;
}

enum status opening_find_costs(const struct opening *opening, struct error *error)
{
    const struct deployment_settings *settings = opening->settings;
    struct deployment *deployment = opening->deployment;
    if (settings->costs == NULL && settings->gpu == NULL) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "give --costs, a table from assay trace profile, or else a --gpu such as "
                    "h100-sxm for a roofline");
    }
    if (settings->gpu != NULL) {
        TRY(card_find(settings->gpu, &deployment->roofline.card, error));
    }
    bool has_step_table =
        settings->costs != NULL && file_exists(path_join(settings->costs, STEP_TABLE_FILE).text);
    TRY(has_step_table ? use_step_table(opening, error) : use_model(opening, error));
    deployment->roofline.shape = deployment->shape;
    deployment->roofline.tensor_ranks = deployment->tensor_ranks;
    return STATUS_OK;
}
