#include "support/net.h"

#include "common/exit.h"
#include "common/flags.h"

typedef struct {
    const char *token_file;
} shared_options;

typedef struct {
    bool json;
    int64_t task_index, parent_fd;
    double timeout;
    int transport;
    dtf_words set;
    shared_options shared;
} test_options;

static const char *const transports[] = {"auto", "tcp", NULL};
static const dtf_flag shared_flags[] = {{DTF_FLAG("token-file", shared_options, token_file, STRING), .single = true},
                                        {0}};
static const dtf_flag flags[] = {
    {DTF_FLAG("json", test_options, json, BOOL), .help = "print JSON"},
    {DTF_FLAG("task_index", test_options, task_index, INT), .alias = "task_id", .max = 1000, .value = "N",
     .help = "which"},
    {DTF_FLAG("parent-fd", test_options, parent_fd, INT), .hidden = true},
    {DTF_FLAG("timeout", test_options, timeout, SECONDS)},
    {DTF_FLAG("transport", test_options, transport, CHOICE), .choices = transports, .help = "how"},
    {DTF_FLAG("set", test_options, set, REPEATED)},
    {DTF_FLAG("shared", test_options, shared, GROUP), .group = shared_flags},
    {0},
};
static const dtf_command command = {"prog", "GRAPH [FLAG...]", "Does things.", "prog a.json\nprog b.json", flags, 2,
                                    NULL};

static dtf_status parse(char *const *argv, test_options *options, dtf_arguments *arguments) {
    int argc = 0;
    while (argv[argc])
        argc++;
    return dtf_flags_parse(&command, argc, argv, options, arguments);
}

static void every_spelling_is_read(void **state) {
    (void)state;
    test_options options = {.parent_fd = -1};
    dtf_arguments arguments;
    assert_succeeds(parse((char *[]){"prog", "--json", "a", "--task-id", "1e2", "--timeout=2m", "--transport", "tcp",
                                     "--set", "x=1", "--set=y_z=2", "--token_file", "-", "--", "--help", NULL},
                          &options, &arguments));
    DTF_AUTO_FREE dtf_words positionals = arguments.positionals, set = options.set;
    assert_true(options.json && !arguments.answered && options.timeout == 120);
    assert_int_equal(options.task_index, 100);
    assert_int_equal(options.parent_fd, -1);
    assert_int_equal(options.transport, 1);
    assert_string_equal(options.shared.token_file, "-");
    assert_int_equal(set.count, 2);
    assert_string_equal(set.items[1], "y_z=2");
    assert_int_equal(positionals.count, 2);
    assert_string_equal(positionals.items[1], "--help");
}

static void a_setting_may_be_overridden_and_any_flag_repeated(void **state) {
    (void)state;
    test_options options = {0};
    assert_succeeds(parse((char *[]){"prog", "--timeout=1", "--token-file=a", "--timeout=2", "--token-file=a", NULL},
                          &options, &(dtf_arguments){0}));
    assert_true(options.timeout == 2);
    assert_string_equal(options.shared.token_file, "a");
}

static void mistakes_are_explained(void **state) {
    (void)state;
    static const struct {
        char *argv[5];
        const char *words;
    } cases[] = {
        {{"prog", "--timeot=3"}, "unknown flag --timeot; did you mean --timeout?"},
        {{"prog", "-json"}, "did you mean --json?"},
        {{"prog", "--parent-f"}, "see prog --help"},
        {{"prog", "--time=3"}, "unknown flag --time;"},
        {{"prog", "--trans"}, "unknown flag --trans;"},
        {{"prog", "--t", "3"}, "unknown flag --t;"},
        {{"prog", "--=3"}, "unknown flag --;"},
        {{"prog", "-:"}, "unknown flag -:;"},
        {{"prog", "--set", "--"}, "--set needs a value"},
        {{"prog", "--timeout"}, "--timeout needs a value"},
        {{"prog", "--token-file", "--json"}, "--token-file needs a value"},
        {{"prog", "--timeout", "nan"}, "expected a time"},
        {{"prog", "--timeout", "-1"}, "expected a time"},
        {{"prog", "--task_id", "-1"}, "--task_id: found \"-1\", expected a whole number from 0 to 1000"},
        {{"prog", "--task_id="}, "a whole number"},
        {{"prog", "--task_id=1.5"}, "a whole number"},
        {{"prog", "--parent-fd=99999999999999999999"}, "a whole number"},
        {{"prog", "--transport=udp"}, "tcp"},
        {{"prog", "--json=maybe"}, "true or false"},
        {{"prog", "--token-file=a", "--token_file=b"}, "--token_file is given twice, as \"a\" and as \"b\""},
        {{"prog", "a", "b", "c"}, "unexpected argument \"c\""},
    };
    for (size_t i = 0; i < DTF_COUNT(cases); i++)
        assert_fails(parse(cases[i].argv, &(test_options){0}, &(dtf_arguments){0}), DTF_INVALID, cases[i].words);
}

static void help_comes_from_the_table(void **state) {
    (void)state;
    DTF_AUTO_FREE char *help = dtf_flags_help(&command, false);
    assert_string_equal(help, "Usage: prog GRAPH [FLAG...]\nDoes things.\n\n"
                              "  --json                  print JSON\n"
                              "  --task_index N          which\n"
                              "  --transport auto|tcp    how\n"
                              "Also: --timeout --set --token-file --help --version\n\n"
                              "Example:\n  prog a.json\n  prog b.json\nThe manual: man prog\n");
    dtf_command brief = command;
    brief.featured = "transport";
    DTF_AUTO_FREE char *short_help = dtf_flags_help(&brief, false), *whole_help = dtf_flags_help(&brief, true);
    assert_non_null(strstr(short_help, "\n\n  --transport auto|tcp    how\nAlso: --json --task_index --timeout"));
    assert_string_equal(whole_help, help);
    dtf_arguments arguments;
    assert_succeeds(parse((char *[]){"prog", "--wrong", "--version", NULL}, &(test_options){0}, &arguments));
    assert_true(arguments.answered);
}

static void statuses_become_exit_codes(void **state) {
    (void)state;
    static const int expected[] = {[DTF_FAILED] = 1, [DTF_INVALID] = 2,       [DTF_NOT_FOUND] = 2,
                                   [DTF_DENIED] = 2, [DTF_UNAVAILABLE] = 200, [DTF_CANCELLED] = 1};
    assert_int_equal(dtf_exit_code(DTF_OK), 0);
    for (dtf_code code = DTF_FAILED; code <= DTF_CANCELLED; code++)
        assert_int_equal(dtf_exit_code(&(dtf_error){code, ""}), expected[code]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_is_read),
        cmocka_unit_test(a_setting_may_be_overridden_and_any_flag_repeated),
        cmocka_unit_test(mistakes_are_explained),
        cmocka_unit_test(help_comes_from_the_table),
        cmocka_unit_test(statuses_become_exit_codes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
