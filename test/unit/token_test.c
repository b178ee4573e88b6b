#include "support/net.h"

#include <sys/stat.h>

#define CREDENTIALS(name) DTF_CLEANUP(dtf_credentials_free) dtf_credentials name = {0}

static void *load_default(void *credentials) {
    return dtf_credentials_load(&(dtf_credential_options){0}, credentials);
}

static void first_users_agree_on_a_private_token(void **state) {
    (void)state;
    setenv("XDG_CONFIG_HOME", "config", 1);
    unsetenv("DTF_TOKEN");
    pthread_t threads[8];
    dtf_credentials loaded[DTF_COUNT(threads)];
    for (size_t i = 0; i < DTF_COUNT(threads); i++)
        pthread_create(&threads[i], NULL, load_default, &loaded[i]);
    for (size_t i = 0; i < DTF_COUNT(threads); i++) {
        void *status;
        pthread_join(threads[i], &status);
        assert_succeeds(status);
    }
    CREDENTIALS(later);
    assert_succeeds(load_default(&later));
    assert_true(strlen(later.token) >= 32);
    for (size_t i = 0; i < DTF_COUNT(threads); i++) {
        assert_string_equal(loaded[i].token, later.token);
        dtf_credentials_free(&loaded[i]);
    }
    const char *path = "config/dtf/token";
    struct stat file;
    assert_int_equal(stat(path, &file), 0);
    assert_int_equal(file.st_mode & 0777, 0600);
    dtf_credentials refused;
    assert_fails(dtf_credentials_load(&(dtf_credential_options){.must_be_given = true}, &refused), DTF_INVALID,
                 "DTF_TOKEN");
}

static void the_file_wins_over_the_variable(void **state) {
    (void)state;
    const char *path = "my-token";
    dtf_credential_options options = {.token_file = path};
    setenv("DTF_TOKEN", "from-variable\n", 1);
    CREDENTIALS(variable);
    CREDENTIALS(file);
    assert_succeeds(load_default(&variable));
    assert_string_equal(variable.token, "from-variable");
    assert_fails(dtf_credentials_load(&options, &file), DTF_INVALID, path);
    assert_succeeds(dtf_write_file(path, "\n", 1));
    assert_fails(dtf_credentials_load(&options, &file), DTF_INVALID, "no token");
    assert_succeeds(dtf_write_file(path, "a\nb\n", 4));
    assert_fails(dtf_credentials_load(&options, &file), DTF_INVALID, "one line");
    assert_succeeds(dtf_write_file(path, "abc\r\n", 5));
    assert_succeeds(dtf_credentials_load(&options, &file));
    assert_string_equal(file.token, "abc");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(first_users_agree_on_a_private_token),
        SCRATCH_TEST(the_file_wins_over_the_variable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
