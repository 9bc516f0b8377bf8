#include "support/testing.h"

#include "text/jinja/template.h"

static const char messages_json[] = "[{\"text\": \"a\"}, {\"text\": \"\"}, {\"text\": \"ccc\"}]";

static enum status render(const char *source, struct jinja_output *output, struct error *error)
{
    struct jinja_template *compiled = NULL;
    TRY(jinja_compile("t.jinja", source, &compiled, error));
    struct jinja_variable messages = {"messages", json_tokener_parse(messages_json), true};
    enum status status = jinja_render(compiled, &messages, 1, output, error);
    json_object_put(messages.value);
    jinja_destroy(compiled);
    return status;
}

static void expect_text(const char *source, const char *expected)
{
    struct error error;
    struct jinja_output output = {0};
    assert_ok(render(source, &output, &error));
    assert_string_equal(text_string(&output.text), expected);
    jinja_output_destroy(&output);
}

/* Each mark is shown as its item, or g for a generation block, and its text. */
static void expect_marks(const char *source, const char *expected)
{
    struct error error;
    struct jinja_output output = {0};
    assert_ok(render(source, &output, &error));
    struct text shown = {0};
    for (size_t index = 0; index < output.mark_count; index++) {
        const struct jinja_mark *mark = &output.marks[index];
        text_format(&shown, "%c(%.*s)", mark->kind == JINJA_MARK_ITEM ? '0' + (int)mark->item : 'g',
                    (int)(mark->span.end - mark->span.begin), output.text.data + mark->span.begin);
    }
    assert_string_equal(text_string(&shown), expected);
    text_destroy(&shown);
    jinja_output_destroy(&output);
}

static void expect_error(const char *source, const char *part)
{
    struct error error;
    struct jinja_output output = {0};
    assert_refused(render(source, &output, &error), part);
    jinja_output_destroy(&output);
}

static void expect_too_deep(const char *opening, const char *closing, bool is_expression)
{
    const size_t depth = 20000;
    struct text source = {0};
    text_append(&source, is_expression ? "{{ " : "");
    for (size_t level = 0; level < depth; level++) {
        text_append(&source, opening);
    }
    text_append(&source, "1");
    for (size_t level = 0; level < depth; level++) {
        text_append(&source, closing);
    }
    text_append(&source, is_expression ? " }}" : "");
    expect_error(text_string(&source), "nested over");
    text_destroy(&source);
}

TEST(block_tags_take_their_indent_and_line_end)
{
    expect_text("a\n  {% if true %}\n  b\n  {% endif %}\nc\n", "a\n  b\nc");
    expect_text("a\n  {{ 1 }}\n {{- 2 -}} \nb", "a\n  12b");
    expect_text("", "");
}

TEST(values_print_as_in_python)
{
    expect_text("{{ [1.0, 1e16, none, true, \"it's\", {'k': (1,)}] }}",
                "[1.0, 1e+16, None, True, \"it's\", {'k': (1,)}]");
    expect_text("{{ {'é': ['<', 0.5], 'b': {}} | tojson(indent=1) }}",
                "{\n \"é\": [\n  \"<\",\n  0.5\n ],\n \"b\": {}\n}");
}

TEST(a_loop_changes_outer_state_only_through_a_namespace)
{
    expect_text(
        "{% set n = 0 %}{% set kept = namespace(n=0) %}"
        "{% for m in messages %}{% set n = n + 1 %}{% set kept.n = kept.n + 1 %}{% endfor %}"
        "{{ n }} {{ kept.n }}",
        "0 3");
}

TEST(marks_follow_items_through_slices_and_filters)
{
    expect_marks("é{% for m in messages %}{{ m.text }}{% endfor %}", "0(a)2(ccc)");
    expect_marks("{% for m in messages[1:] | reverse %}<{{ m.text }}{% endfor %}", "2(<ccc)1(<)");
    expect_marks("{% for m in messages %}<{% generation %}{{ m.text }}{% endgeneration %}"
                 "{% break %}{% endfor %}",
                 "g(a)0(<a)");
    expect_marks("{% for m in [{'text': 'a'}] %}{{ m.text }}{% endfor %}", "");
}

TEST(marks_survive_a_macro_only_while_its_text_is_unchanged)
{
#define MACRO "{% macro all() %} {% for m in messages %}{{ m.text }}{% endfor %}{% endmacro %}"
    expect_marks(MACRO "start{{ all() }}", "0(a)2(ccc)");
    expect_marks(MACRO "{{ all() | trim }}{{ 'x' + all() }}{{ all()[1:] }}", "");
}

TEST(syntax_errors_name_their_line)
{
    expect_error("\n\n{% include 'a' %}", "t.jinja:3: the tag 'include' is unknown");
    expect_error("\n{{ 1 + }}", "t.jinja:2: expected an expression, found '}}'");
    expect_error("{% if 1 %}\n{% endfor %}", "t.jinja:2: expected endif, found 'endfor'");
    expect_error("{% for m in messages %}", "expected endfor, found the end of the template");
    expect_error("{% for m in messages recursive %}{% endfor %}", "found 'recursive'");
    expect_error("\n{% endif %}", "t.jinja:2: 'endif' belongs to no open block");
    expect_error("\n{{ a\n\n", "t.jinja:2: this tag is never closed");
    expect_error("\n{{ 'a }}\n\n", "t.jinja:2: a string is never closed");
    expect_error("{# a", "t.jinja:1: this comment is never closed");
    expect_error("{% raw %}", "never closed with endraw");
    expect_error("{{ a ? b }}", "unexpected '?'");
    expect_error("{{ '\\ud800' }}", "an escape that is no character");
    expect_error("{% break %}", "'break' is not directly in a for loop");
}

TEST(errors_while_rendering_name_their_line)
{
    expect_error("\n{{ 1 | wordwrap }}", "t.jinja:2: the filter 'wordwrap' is unknown");
    expect_error("{{ 1 is escaped }}", "the test 'escaped' is unknown");
    expect_error("{{ 'a'.zfill(3) }}", "the function or method 'zfill' is unknown");
    expect_error("{{ 'a'.find('a', 1) }}", "'find' was given an argument that is unknown");
    expect_error("{{ '%s' % 1 }}", "formatting a string with % is not implemented");
    expect_error("{% macro m() %}\n\n{{ messages[0].role + 'a' }}{% endmacro %}\n{{ m() }}",
                 "t.jinja:3: cannot calculate with 'role', which is undefined");
    expect_error("{{ 'a' + none }}", "cannot apply + to a string and None");
    expect_error("{{ 1 // 0 }}", "division by zero");
    expect_error("{{ 2 ** 63 }}", "does not fit 64 bits");
    expect_error("\n{{ raise_exception('Too ' ~ 'odd') }}",
                 "t.jinja:2: the template refuses this input: Too odd");
}

TEST(depth_is_bounded)
{
    expect_too_deep("(", ")", true);
    expect_too_deep("not ", "", true);
    expect_too_deep("-", "", true);
    expect_too_deep("", " + 1", true);
    expect_too_deep("{% if 1 %}", "{% endif %}", false);
    expect_error("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "nested over");
    expect_error("{% set s = namespace(a=[]) %}{% for i in range(9999) %}{% set s.a = [s.a] %}"
                 "{% endfor %}{{ s.a }}",
                 "nested over");
}

TEST(loops_and_sizes_are_bounded)
{
    expect_error("{{ range(10 ** 12) }}", "a range has over 100000 items");
    expect_error("{% set all = range(100000) %}{% for a in all %}{{ -1 in all }}"
                 "{% endfor %}",
                 "steps");
    expect_error("{% set s = namespace(a='ab') %}{% for i in range(99) %}{% set s.a = s.a + s.a %}"
                 "{% endfor %}",
                 "a text of over 64 MiB");
    expect_error("{% set a = 'a' * 100000 %}{% for i in range(9999) %}{{ a }}{% endfor %}",
                 "a text of over 64 MiB");
    expect_error("{{ [1] * 10 ** 12 }}", "MiB of memory");
}

/* Each is a few steps of syntax, and would take from minutes to days. */
TEST(work_inside_a_method_or_a_filter_counts_as_steps)
{
    static const char *const expressions[] = {
        "a.strip('b' * 1000 * 1000 ~ 'a')",
        "(a * 8).rfind(a[:500] ~ 'b')",
        "(a * 8).rsplit(a[:500] ~ 'b')",
        "many | map('trim') | list",
        "(['a'] * 99999) | map('trim', chars=a) | list",
        "([[a]] * 99999) | map(attribute='0.999999') | list",
        "(['b'] * 99999) | select('in', a) | list",
        "many == many",
        "many | sort(case_sensitive=true)",
        "a.startswith((a,) * 99999)",
        "([{a: 1}] * 99999) == ([{a: 1}] * 99999)",
    };
    for (size_t index = 0; index < COUNT_OF(expressions); index++) {
        /* The first loop uses up nearly all of the steps at little cost. */
        char *source =
            string_format("{%% set a = 'a' * 1000 * 1000 %%}{%% set many = [a] * 99999 %%}"
                          "{%% for i in range(3100) if not a %%}{%% endfor %%}\n{{ %s }}",
                          expressions[index]);
        expect_error(source, "t.jinja:2: the template takes over 50000000 steps");
        free(source);
    }
}

TEST(a_long_text_may_be_searched_from_its_end)
{
    expect_text("{% set a = 'xy' ~ 'the xylem ' * 1000 * 800 %}{{ a.rfind('xyt') }} "
                "{{ a.rsplit('the ') | length }} {{ a.strip('xythe ')[:5] }}",
                "0 800001 lem t");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(block_tags_take_their_indent_and_line_end),
        cmocka_unit_test(values_print_as_in_python),
        cmocka_unit_test(a_loop_changes_outer_state_only_through_a_namespace),
        cmocka_unit_test(marks_follow_items_through_slices_and_filters),
        cmocka_unit_test(marks_survive_a_macro_only_while_its_text_is_unchanged),
        cmocka_unit_test(syntax_errors_name_their_line),
        cmocka_unit_test(errors_while_rendering_name_their_line),
        cmocka_unit_test(depth_is_bounded),
        cmocka_unit_test(loops_and_sizes_are_bounded),
        cmocka_unit_test(work_inside_a_method_or_a_filter_counts_as_steps),
        cmocka_unit_test(a_long_text_may_be_searched_from_its_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
