#include "data/census.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

#include "base/headroom.h"
#include "data/coder.h"

#define OTHER_CODINGS "\"hash_buckets\" and \"keys\" take any"

dtf_census *dtf_census_new(void) {
    dtf_census *census = DTF_NEW(dtf_census);
    for (int i = 0; i < DTF_CENSUS_SHARDS; i++)
        pthread_mutex_init(&census->shards[i].lock, NULL);
    return census;
}

void dtf_census_free(dtf_census *census) {
    for (int i = 0; census && i < DTF_CENSUS_SHARDS; i++) {
        pthread_mutex_destroy(&census->shards[i].lock);
        dtf_vocabulary_free(&census->shards[i].words);
    }
    free(census);
}

static const dtf_word *lasting_word(dtf_arena *arena, dtf_word word) {
    dtf_word *copy = dtf_arena_alloc(arena, sizeof word + word.length, 1);
    *copy = word;
    copy->text = memcpy(copy + 1, word.text, word.length);
    return copy;
}

static dtf_status admit(dtf_census *census, dtf_vocabulary *words, const char *text, size_t length, int64_t *number) {
    enum { BETWEEN_CHECKS = 1 << 15 };
    json_auto_t *valid = length <= DTF_LONGEST_CLASS && !memchr(text, '\0', length) ? json_stringn(text, length) : NULL;
    if (!valid)
        return dtf_invalid("found %s, but a class is UTF-8 of at most %d bytes; " OTHER_CODINGS,
                           dtf_quote_text(text, length).chars, DTF_LONGEST_CLASS);
    *number = census->count++;
    if (*number >= DTF_MOST_CENSUS_TEXTS)
        return dtf_invalid("found more than %d different texts, the limit of \"classes\": \"auto\"; " OTHER_CODINGS,
                           DTF_MOST_CENSUS_TEXTS);
    if (*number % BETWEEN_CHECKS == BETWEEN_CHECKS - 1)
        DTF_TRY(dtf_check_headroom((double)*number * 2 * sizeof(dtf_word) + BETWEEN_CHECKS * DTF_LONGEST_CLASS,
                                   "counting the texts of a column"));
    dtf_vocabulary_add(words, text, length, *number);
    return DTF_OK;
}

dtf_status dtf_census_number(dtf_census *census, const char *text, size_t length, int64_t *number) {
    uint64_t hash = XXH3_64bits(text, length);
    size_t shard = (hash >> 32) % DTF_CENSUS_SHARDS, slot = (hash >> 32) % DTF_CENSUS_EARLIEST;
    const dtf_word *early = census->earliest[slot];
    if (early && early->hash == hash && early->length == length && memcmp(early->text, text, length) == 0) {
        *number = early->number;
        return DTF_OK;
    }
    dtf_vocabulary *words = &census->shards[shard].words;
    pthread_mutex_lock(&census->shards[shard].lock);
    *number = dtf_vocabulary_find(words, text, length);
    dtf_status status = *number < 0 ? admit(census, words, text, length, number) : DTF_OK;
    if (!status && !census->earliest[slot])
        census->earliest[slot] = lasting_word(&words->texts, (dtf_word){text, length, hash, *number});
    pthread_mutex_unlock(&census->shards[shard].lock);
    return status;
}

static int by_bytes(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

dtf_status dtf_census_classes(const dtf_census *census, const int64_t *sightings, int64_t min_count, json_t **classes) {
    DTF_AUTO_FREE DTF_VEC(const char *) kept = {0};
    size_t bytes = 0;
    for (int i = 0; i < DTF_CENSUS_SHARDS; i++) {
        const dtf_vocabulary *words = &census->shards[i].words;
        for (const dtf_word *word = words->slots; word && word < words->slots + words->capacity; word++) {
            if (word->text && sightings[word->number] >= min_count) {
                DTF_PUSH(&kept, word->text);
                bytes += word->length;
            }
        }
    }
    if (kept.count == 0)
        return dtf_invalid("found no text for \"classes\": \"auto\" that comes %" PRId64 " or more times", min_count);
    if (kept.count > DTF_MOST_CLASSES || bytes > DTF_MOST_CLASS_BYTES)
        return dtf_invalid("found %zu classes in %s, over the limit of %d in %s; raise \"min_count\", or use "
                           "\"hash_buckets\" or \"keys\"",
                           kept.count, dtf_bytes_text((int64_t)bytes).chars, DTF_MOST_CLASSES,
                           dtf_bytes_text(DTF_MOST_CLASS_BYTES).chars);
    qsort(kept.items, kept.count, sizeof *kept.items, by_bytes);
    *classes = json_array();
    DTF_EACH (text, &kept)
        json_array_append_new(*classes, json_string_nocheck(*text));
    return DTF_OK;
}
