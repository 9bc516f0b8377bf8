/* Gates, from records made by hand. The limits are a site's, so the built-in ones may change. */
#include "support/testing.h"

#include <math.h>

#include "result/judge.h"

#define GPU "node1/gpu0"
#define SPEED "gemm.bf16.sustained"
#define H100_ID "2330"

static struct record *record_of_gpu(const char *model_id)
{
    struct record *record = record_create();
    record_add_subject(record, &(struct subject){.name = "node1", .kind = "node"});
    record_add_subject(record, &(struct subject){.name = GPU, .kind = "gpu", .model_id = model_id});
    return record;
}

static void measure(struct record *record, const char *name, double value)
{
    record_add_measurement(record,
                           &(struct measurement){.name = name, .subject = GPU, .value = value});
}

static void add_check(struct record *record, const char *name, enum check_status status)
{
    record_add_check(record, &(struct check){.name = name, .subject = "node1", .status = status});
}

static void judge(struct record *record, const char *site)
{
    struct error error;
    struct spec *spec = NULL;
    struct path folder = scratch_folder();
    assert_ok(spec_load(scratch_write(folder.text, "site.yaml", site).text, &spec, &error));
    record_judge(record, spec, folder.text);
    spec_destroy(spec);
}

/* Of the first gate with this name. */
static const char *verdict_of(const struct record *record, const char *name)
{
    for (size_t index = 0; index < record->gate_count; index++) {
        if (string_equal(record->gates[index].name, name)) {
            return verdict_names[record->gates[index].verdict];
        }
    }
    return "no gate";
}

/* The verdict on one figure of a card whose derived peak is 1000, under one rule. */
static const char *verdict_on(const char *model_id, double value, enum absence absence,
                              const char *rule)
{
    struct record *record = record_of_gpu(model_id);
    struct measurement speed = {.name = SPEED, .subject = GPU, .value = value, .absence = absence};
    record_add_measurement(record, &speed);
    measure(record, "peak.gemm.bf16", 1000);
    measure(record, "gemm.bf16.burst", 800);
    judge(record, path_format("thresholds: {" SPEED ": %s}", rule).text);
    const char *verdict = verdict_of(record, SPEED);
    record_destroy(record);
    return verdict;
}

static const char *on_value(double value, const char *rule)
{
    return verdict_on(NULL, value, ABSENCE_NONE, rule);
}

TEST(limits_include_their_ends_and_nothing_beyond)
{
    assert_string_equal(on_value(650, "{min: 650}"), "pass");
    assert_string_equal(on_value(nextafter(650, 0), "{min: 650}"), "fail");
    assert_string_equal(on_value(650, "{max: 650}"), "pass");
    assert_string_equal(on_value(nextafter(650, 651), "{max: 650}"), "fail");
    assert_string_equal(on_value(651, "{equals: 650}"), "fail");
    assert_string_equal(on_value(649, "{min: 650, severity: warn}"), "warn");
    assert_string_equal(on_value(1, "{min: none}"), "no gate");
}

TEST(a_value_that_is_no_number_never_passes)
{
    assert_string_equal(on_value(NAN, "{max: 650}"), "incomplete");
    assert_string_equal(on_value(INFINITY, "{min: 650}"), "incomplete");
    assert_string_equal(on_value(NAN, "{min: 650, if_unreadable: warn}"), "warn");
}

TEST(a_share_is_of_the_peak_or_of_another_figure_and_needs_it)
{
    assert_string_equal(on_value(700, "{min: 70% of peak}"), "pass");
    assert_string_equal(on_value(699, "{min: 70% of peak}"), "fail");
    assert_string_equal(on_value(720, "{min: 90% of gemm.bf16.burst}"), "pass");
    assert_string_equal(on_value(719, "{min: 90% of gemm.bf16.burst}"), "fail");
    assert_string_equal(on_value(720, "{min: 90% of gemm.fp16.burst}"), "incomplete");
}

TEST(a_minimum_above_the_peak_is_unreachable_and_a_published_peak_wins)
{
    assert_string_equal(on_value(700, "{min: 1000}"), "fail");
    assert_string_equal(on_value(700, "{min: 1001}"), "unreachable");
    assert_string_equal(on_value(700, "{min: 1001, severity: warn}"), "unreachable");
    assert_string_equal(verdict_on(H100_ID, 700, ABSENCE_NONE, "{min: 990}"), "unreachable");
}

TEST(what_a_device_cannot_do_passes_only_if_nobody_expects_it)
{
    assert_string_equal(verdict_on(NULL, 0, ABSENCE_UNSUPPORTED, "{cause: x}"), "not_applicable");
    assert_string_equal(verdict_on(NULL, 0, ABSENCE_UNSUPPORTED, "{min: 1}"), "unreachable");
    assert_string_equal(verdict_on(H100_ID, 0, ABSENCE_UNSUPPORTED, "{cause: x}"), "incomplete");
}

TEST(a_later_rule_replaces_only_what_it_states_for_whom_it_names)
{
    assert_string_equal(on_value(600, "[{min: 650}, {subject: gpu0, min: 500}]"), "pass");
    assert_string_equal(on_value(600, "[{min: 650}, {subject: gpu1, min: 500}]"), "fail");
    assert_string_equal(on_value(600, "[{min: 650}, {labels: {size: 8}, min: 500}]"), "fail");
    assert_string_equal(on_value(600, "[{min: 650}, {max: 900}]"), "fail");
    assert_string_equal(on_value(600, "[{min: 650, severity: warn}, {min: 640}]"), "fail");
}

TEST(a_record_with_no_gate_has_not_passed)
{
    struct record *record = record_of_gpu(NULL);
    judge(record, "name: no limits of its own");
    assert_int_equal(record->verdict, VERDICT_INCOMPLETE);
    record_destroy(record);
}

TEST(every_ending_but_completed_and_skipped_is_incomplete_and_cannot_be_waived)
{
    for (int status = 0; check_status_names[status] != NULL; status++) {
        struct record *record = record_of_gpu(NULL);
        add_check(record, "made_up", (enum check_status)status);
        measure(record, "stress.errors", 0);
        judge(record, "waivers: [{gate: '*', reason: anything}]");
        bool has_ended = status == CHECK_COMPLETED || status == CHECK_SKIPPED;
        assert_int_equal(record->verdict, has_ended ? VERDICT_PASS : VERDICT_INCOMPLETE);
        record_destroy(record);
    }
}

TEST(a_completed_check_that_is_silent_on_a_limit_is_incomplete)
{
    struct record *record = record_of_gpu(NULL);
    add_check(record, "stress", CHECK_COMPLETED);
    measure(record, "stress.products", 100);
    judge(record, "name: no limits of its own");
    assert_string_equal(verdict_of(record, "stress.products"), "pass");
    assert_string_equal(verdict_of(record, "stress.errors"), "incomplete");
    assert_string_equal(verdict_of(record, "link.errors"), "no gate");
    assert_int_equal(record->verdict, VERDICT_INCOMPLETE);
    record_destroy(record);
}

TEST(judging_again_starts_afresh_and_an_idle_waiver_is_noted)
{
    struct record *record = record_of_gpu(NULL);
    measure(record, "stress.errors", 1);
    judge(record, "waivers: [{gate: stress.errors, reason: known}]");
    assert_int_equal(record->verdict, VERDICT_PASS);
    assert_string_equal(verdict_of(record, "stress.errors"), "waived");
    judge(record, "waivers: [{gate: stress.errors, subject: gpu1, reason: known}]");
    assert_int_equal(record->verdict, VERDICT_FAIL);
    assert_int_equal(record->gate_count, 1);
    assert_contains(record->judge_notes.items[0], "lifted nothing");
    record_destroy(record);
}

TEST(the_first_waiver_to_name_a_gate_lifts_it_however_it_spells_the_subject)
{
    static const char *const subjects[] = {"NODE1/gpu0", "Gpu0", "node?/*"};
    const size_t count = COUNT_OF(subjects);
    for (size_t pair = 0; pair < count * count; pair++) {
        struct record *record = record_of_gpu(NULL);
        measure(record, "stress.errors", 1);
        judge(record, path_format("waivers: [{gate: link.errors, subject: gpu0, reason: other},\n"
                                  "  {gate: stress.errors, subject: '%s', reason: first},\n"
                                  "  {gate: stress.errors, subject: '%s', reason: second}]",
                                  subjects[pair / count], subjects[pair % count])
                          .text);
        assert_string_equal(record->gates[0].waiver, "first");
        assert_int_equal(record->judge_notes.count, 2);
        record_destroy(record);
    }
}

TEST(a_planted_fault_never_passes_even_when_waived)
{
    struct record *record = record_of_gpu(NULL);
    record->injected = "bit-flip";
    measure(record, "stress.errors", 1);
    judge(record, "waivers: [{gate: '*', reason: anything}]");
    assert_int_equal(record->verdict, VERDICT_INCOMPLETE);
    record_destroy(record);
}

TEST(one_of_a_thing_is_not_a_plural)
{
    static const char *const rows[][2] = {{"errors", "1 error is above the maximum 0 errors"},
                                          {"processes", "1 process is"},
                                          {"recoveries", "1 recovery is"},
                                          {"us", "1 us is"},
                                          {"GB/s", "1 GB/s is"}};
    for (size_t index = 0; index < sizeof rows / sizeof *rows; index++) {
        struct record *record = record_of_gpu(NULL);
        struct measurement count = {
            .name = "link.errors", .subject = GPU, .value = 1, .unit = rows[index][0]};
        record_add_measurement(record, &count);
        judge(record, "");
        assert_contains(record->gates[0].reason, rows[index][1]);
        record_destroy(record);
    }
}

TEST(an_empty_spec_is_not_taken_for_a_contract_that_was_met)
{
    struct record *record = record_of_gpu(NULL);
    judge(record, "# only a comment\n");
    assert_int_equal(record->judge_notes.count, 1);
    assert_contains(record->judge_notes.items[0], "spec is empty");
    judge(record, "name: a site");
    assert_int_equal(record->judge_notes.count, 0);
    record_destroy(record);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(limits_include_their_ends_and_nothing_beyond),
        cmocka_unit_test(a_value_that_is_no_number_never_passes),
        cmocka_unit_test(a_share_is_of_the_peak_or_of_another_figure_and_needs_it),
        cmocka_unit_test(a_minimum_above_the_peak_is_unreachable_and_a_published_peak_wins),
        cmocka_unit_test(what_a_device_cannot_do_passes_only_if_nobody_expects_it),
        cmocka_unit_test(a_later_rule_replaces_only_what_it_states_for_whom_it_names),
        cmocka_unit_test(a_record_with_no_gate_has_not_passed),
        cmocka_unit_test(every_ending_but_completed_and_skipped_is_incomplete_and_cannot_be_waived),
        cmocka_unit_test(a_completed_check_that_is_silent_on_a_limit_is_incomplete),
        cmocka_unit_test(judging_again_starts_afresh_and_an_idle_waiver_is_noted),
        cmocka_unit_test(the_first_waiver_to_name_a_gate_lifts_it_however_it_spells_the_subject),
        cmocka_unit_test(a_planted_fault_never_passes_even_when_waived),
        cmocka_unit_test(one_of_a_thing_is_not_a_plural),
        cmocka_unit_test(an_empty_spec_is_not_taken_for_a_contract_that_was_met),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
