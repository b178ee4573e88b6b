// Control messages: each is read strictly, comes back as it was written, and is listed in dtf-protocol(7).
#include "support/scratch.h"

#include <glob.h>
#include <string.h>

#include "base/file.h"
#include "support/messages.h"

#define EACH_TYPE(type) \
    for (const dtf_message_type *const *at = all_messages, *type; \
         at < all_messages + DTF_COUNT(all_messages) && (type = *at); at++)

static dtf_status try_reading(const dtf_message_type *type, json_t *json) {
    DTF_AUTO_MESSAGE void *message = NULL;
    return dtf_message_read(type, json, &message);
}

static void each_comes_back_as_it_was(void **state) {
    (void)state;
    EACH_TYPE (type) {
        json_auto_t *sample = sample_message(type);
        DTF_AUTO_MESSAGE void *message = NULL;
        assert_succeeds(dtf_message_read(type, sample, &message));
        json_auto_t *written = dtf_message_write(type, message);
        if (!json_equal(sample, written))
            fail_msg("%s has changed", type->name);
    }
}

static void a_missing_key_is_an_error_unless_it_is_optional(void **state) {
    (void)state;
    EACH_TYPE (type) {
        for (const dtf_key *key = type->keys; key->name; key++) {
            json_auto_t *sample = sample_message(type);
            json_object_del(sample, key->name);
            DTF_AUTO_MESSAGE void *message = NULL;
            dtf_status status = dtf_message_read(type, sample, &message);
            if (!key->optional) {
                assert_fails(status, DTF_INVALID, key->name, "is missing");
                continue;
            }
            assert_succeeds(status);
            json_auto_t *written = dtf_message_write(type, message);
            assert_true(json_equal(sample, written));
        }
    }
}

static void other_keys_types_and_ranges_are_errors(void **state) {
    (void)state;
    EACH_TYPE (type) {
        json_auto_t *extended = sample_message(type);
        json_object_set_new(extended, "novelty", json_true());
        assert_fails(try_reading(type, extended), DTF_INVALID, "unknown key \"novelty\"");
        for (const dtf_key *key = type->keys; key->name; key++) {
            json_auto_t *sample = sample_message(type);
            json_object_set_new(sample, key->name, json_null());
            assert_fails(try_reading(type, sample), DTF_INVALID, key->name, "expected");
            json_object_set_new(sample, key->name, key->kind == DTF_KEY_TEXT ? json_true() : json_string("other"));
            if (!(key->json_types & DTF_JSON(STRING)))
                assert_fails(try_reading(type, sample), DTF_INVALID, key->name, "expected");
            json_object_set_new(sample, key->name, json_integer(-2));
            if ((key->kind == DTF_KEY_INT || key->kind == DTF_KEY_REAL) && key->min > -2)
                assert_fails(try_reading(type, sample), DTF_INVALID, key->name, "expected a value from");
        }
    }
}

static void an_error_says_where_it_lies(void **state) {
    (void)state;
    json_auto_t *news = sample_message(&dtf_news_type);
    json_object_del(json_array_get(json_object_get(news, "reports"), 1), "step");
    void *reply = NULL;
    assert_fails(dtf_call_read_reply(DTF_CALL_POLL, news, &reply), DTF_FAILED,
                 "the reply to \"poll\": \"reports\": item 2: \"step\" is missing");
}

static dtf_text read_source(const char *name) {
    DTF_AUTO_FREE char *path = scratch_fixture(name);
    dtf_text text = {0};
    assert_succeeds(dtf_read_file(path, 1 << 20, &text));
    return text;
}

static void the_tests_know_every_message(void **state) {
    (void)state;
    DTF_AUTO_FREE char *pattern = scratch_fixture("../../lib/protocol/*.h");
    glob_t headers;
    assert_int_equal(glob(pattern, 0, NULL, &headers), 0);
    size_t declared = 0;
    for (size_t i = 0; i < headers.gl_pathc; i++) {
        DTF_AUTO_FREE dtf_text text = {0};
        assert_succeeds(dtf_read_file(headers.gl_pathv[i], 1 << 20, &text));
        for (const char *at = text.chars; (at = strstr(at + 1, "\nDTF_MESSAGE("));)
            declared++;
    }
    globfree(&headers);
    assert_int_equal(declared, DTF_COUNT(all_messages));
}

static void add_keys(const dtf_message_type *type, bool optional, dtf_text *entry) {
    size_t before = entry->length;
    for (const dtf_key *key = type->keys; key->name; key++)
        if (key->optional == optional)
            dtf_text_printf(entry, "%s%s", entry->length > before ? " , " : optional ? ".Op Cm " : ".Cm ", key->name);
    if (entry->length > before)
        dtf_text_printf(entry, "\n");
}

static void the_manual_lists_every_field(void **state) {
    (void)state;
    DTF_AUTO_FREE dtf_text page = read_source("../../man/dtf-protocol.7");
    EACH_TYPE (type) {
        DTF_AUTO_FREE dtf_text entry = {0};
        dtf_text_printf(&entry, "\n.It Sy %s\n", type->name + strlen("dtf_"));
        add_keys(type, false, &entry);
        add_keys(type, true, &entry);
        const char *found = strstr(page.chars, entry.chars);
        if (!found || strncmp(found + entry.length, ".Op ", 4) == 0)
            fail_msg("dtf-protocol(7) lacks:%s", entry.chars);
    }
    for (int verb = 0; verb < DTF_RUN_VERB_COUNT; verb++) {
        const dtf_call_form *form = &dtf_call_forms[verb];
        DTF_AUTO_FREE char *row =
            dtf_format("\n.It %s Ta %s Ta %s\n", form->verb, form->request->size ? form->request->name + 4 : "\\-",
                       form->reply->size ? form->reply->name + 4 : "\\-");
        if (!strstr(page.chars, row))
            fail_msg("dtf-protocol(7) lacks:%s", row);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_comes_back_as_it_was),
        cmocka_unit_test(a_missing_key_is_an_error_unless_it_is_optional),
        cmocka_unit_test(other_keys_types_and_ranges_are_errors),
        cmocka_unit_test(an_error_says_where_it_lies),
        SCRATCH_TEST(the_tests_know_every_message),
        SCRATCH_TEST(the_manual_lists_every_field),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
