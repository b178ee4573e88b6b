// Which rows of a text table are examples, and what is settled once for all its files.
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "data/source.h"
#include "support/datasets.h"
#include "support/gather.h"

#define ALL "'t.csv'"
#define WITH(options) "{'path': 't.csv', " options "}"
#define SHARDS(options) "{'path': 'p?.csv', " options "}"

static void table(const char *text) {
    scratch_write_text("t.csv", text);
}

static void shards(const char *first, const char *second) {
    scratch_write_text("p0.csv", first);
    scratch_write_text("p1.csv", second);
}

static int64_t count_examples(const char *source, dtf_dtype dtype, int64_t width) {
    dtf_dataset *dataset;
    assert_succeeds(datasets_open(&(column_case){source, dtype, width}, 1, NULL, &dataset));
    int64_t size = dtf_dataset_size(dataset);
    dtf_dataset_close(dataset);
    return size;
}

#define SHOPS "shop,x,y\na,1,10\nb,2,20\nc,4,5\nd,9,7\n"

static void odd_rows_are_refused_or_skipped(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {SHOPS "All,16,42\n", "line 6 looks like a row of totals"},
        {SHOPS "Yhteensä,16,42\n", "line 6"},
        {SHOPS ",16,42\n", "line 6"},
        {SHOPS "e,16,\n", "line 6"},
        {SHOPS "e,16,10.5\n", "line 6"},
        {SHOPS "Keskiarvo,4,10.5\n", "line 6"},
        {SHOPS "All,3.7,11.2\n", "line 6"},
        {SHOPS "e,16,42\nf,4.0,10.5\n", "line 6"},
        {SHOPS "Total,16,42\n\nSource: the shops\n", "line 6"},
        {SHOPS "Source: the shops,,\n", "line 6 looks like a heading or a note"},
        {SHOPS "Rows:,4,\n", "line 6 looks like a footer"},
        {SHOPS "(4 rows)\n", "line 6"},
        {SHOPS "# the end,,\n", "line 6 looks like a comment"},
        {"shop,x,y\nTotal,16,42\na,1,10\nb,2,20\nc,4,5\nd,9,7\n", "line 2 looks like a row of totals"},
        {"shop,x,y\nEverywhere,16,42\na,1,10\nb,2,20\nc,4,5\nd,9,7\n", "line 2"},
        {"shop,x,y\n,kg,m\na,1,10\nb,2,20\nc,4,5\nd,9,7\n", "line 2 looks like a row of units"},
        {"shop,x,y\na,1,10\nb,2,20\nNorth total,3,30\nc,4,5\nd,9,7\nSouth total,13,12\nTotal,16,42\n", "line 4"},
        {"shop,x,y\na,1,10\nb,2,20\n,3,30\nc,4,5\nd,9,7\n,13,12\n", "line 4"},
        {"shop,x,y\na,1,10\nb,2,20\nc,4,5\n,7,35\nd,9,7\n", "line 5"},
        {"shop,x,y\na,1,10\nb,2,20\nc,4,5\nNorth,7,35\nd,9,7\nWorld,16,42\n", "line 5"},
        {"shop,x,y\na,1,10\nb,2,20\nTotal,16,42\nc,4,5\nd,9,7\n", "line 4"},
        {"shop,x,y\nNorth,3,30\na,1,10\nb,2,20\nSouth,13,12\nc,4,5\nd,9,7\n", "line 2"},
        {"shop,x,y\n,,%\na,1,10\nb,2,20\nc,4,5\nd,9,7\n", "line 2 looks like a row of units"},
        {SHOPS "std,3.6,6.7\n", "line 6"},
        {"shop,x,y\nThe north,,\na,1,10\nb,2,20\nThe south,,\nc,4,5\nd,9,7\n", "line 2 looks like a heading"},
    };
    for (size_t i = 0; i < DTF_COUNT(cases); i++) {
        table(cases[i][0]);
        assert_fails(dtf_context(datasets_try(WITH("'except': 'shop', 'missing': 0"), DTF_FLOAT32, 2), "%zu", i),
                     DTF_INVALID, cases[i][1], "\"odd_rows\"");
        assert_fails(datasets_try(WITH("'columns': 'shop', 'hash_buckets': 9"), DTF_INT64, 0), DTF_INVALID,
                     cases[i][1]);
        assert_reads(WITH("'except': 'shop', 'odd_rows': 'skip'"), DTF_FLOAT32, 2, 1, 10, 2, 20, 4, 5, 9, 7);
    }
    table(SHOPS "All,16,42\n");
    assert_reads(WITH("'columns': 'x', 'odd_rows': 'keep'"), DTF_FLOAT32, 0, 1, 2, 4, 9, 16);
    table("1.25;7\n2.5;1\n0.33;4\n4.09;12\n");
    assert_fails(datasets_try(ALL, DTF_FLOAT32, 2), DTF_INVALID, "line 4", "totals");
    table("a;b\n1.000,5;7\n2.500;1\n30;4\n3.530,5;12\n");
    assert_fails(datasets_try(ALL, DTF_FLOAT32, 2), DTF_INVALID, "line 5", "totals");
    table("1,2\n# 3,4\n5,7\n6,1\n");
    assert_fails(datasets_try(WITH("'columns': 1"), DTF_FLOAT32, 0), DTF_INVALID, "line 2", "comment");
}

static void examples_that_resemble_totals_are_read(void **state) {
    (void)state;
    static const char *const cases[] = {
        "n,x,y\na,1,10\nb,2,20\nc,3,30\n",
        "n,x,y\na,1,10\nb,3,30\nc,2,20\n",
        "n,x,y\nShell,1,10\nTotal,7,3\nBP,4,5\n",
        "n,x,y\nTotal,1,2\nb,3,4\nc,9,9\n",
        "n,x,y\nAll,1,2\nb,3,4\nAll,9,9\n",
        "n,x,y\na,5,5\nb,5,5\nc,5,5\n",
        "n,x,y\na,0,0\nb,0,0\nc,0,0\n",
        "n,x,y\na,0,1\nb,1,0\nc,1,1\n",
        "n,x,y\na,1,7\nb,3,2\nc,4,5\n",
        "n,x,y\na,3,30\nb,2,20\nc,1,10\n",
        "n,x,y\na,1,2\nb,3,4\nc,,\n",
        "n,x,y\na,1,2\n2024-01-01T10:00,,\nb,3,4\n",
        "n,x,y\nAl Bo,3,1\nCy Do,,\nEd Fa,14,2\n",
        "n,x,y\nAl,92,76\nCy,14,42\nTotal Recall,53,71\n",
        "n,x,y\nAl,3,1\nCy,9,7\nMax,14,8\n",
        "x,y,n\n3,1,Good\n14,7,Bad\n5,2,Average\n",
        "n,x,y\n17599,3,1\n113803,14,2\nLINE,5,9\n",
        "n,x,y\nLINE,5,9\n17599,3,1\n113803,14,2\n",
        "n,x,y\na,1.5,2.25\nb,0.25,1.5\n,1,2\n",
    };
    for (size_t i = 0; i < DTF_COUNT(cases); i++) {
        table(cases[i]);
        assert_int_equal(count_examples(WITH("'except': 'n', 'missing': 0"), DTF_FLOAT32, 2), 3);
    }
    table("x,y\n-50,0\n-49,0.25\n-46,0.5\n,0.75\n-34,1\n");
    assert_int_equal(count_examples(WITH("'missing': 0"), DTF_FLOAT32, 2), 5);
}

static void words_among_ids_are_examples(void **state) {
    (void)state;
    static const char *const cases[] = {"K1A,x\n10115,y\n80331,x\n20095,y\n", "1,a\n2,b\n3,a\nB7,b\n",
                                        "guest,ios\n1000,web\n1007,ios\n1014,ios\n"};
    for (size_t i = 0; i < DTF_COUNT(cases); i++) {
        table(cases[i]);
        assert_int_equal(count_examples(WITH("'hash_buckets': 9"), DTF_INT64, 2), 4);
    }
    table("item,shop\nPOST,a\n1000,b\n1007,c\n1014,d\nDOT,e\n");
    assert_int_equal(count_examples(WITH("'columns': 'item', 'keys': true"), DTF_INT64, 0), 5);
    table("guest,pear\n1000,fig\n1007,plum\n");
    assert_fails(datasets_try(WITH("'keys': true"), DTF_INT64, 2), DTF_INVALID, "line 1", "\"header\"");
    table("id,name\n1,fig\n2,plum\n");
    assert_int_equal(count_examples(WITH("'keys': true"), DTF_INT64, 2), 2);
    table("word,y\na,1\nb,1\nc,0\nmean,1\n");
    assert_reads(WITH("'columns': 'y'"), DTF_INT32, 0, 1, 1, 0, 1);

    table("1|2\n4\n5|6\n");
    assert_reads(WITH("'split': '|', 'pad': 0"), DTF_INT32, 2, 1, 2, 4, 0, 5, 6);
    table("11|2,a\n40,b\n5,a\n8|1,b\n");
    assert_reads(WITH("'columns': 0, 'split': '|', 'pad': 0"), DTF_INT32, 2, 11, 2, 40, 0, 5, 0, 8, 1);
}

static void numbers_among_words_are_words(void **state) {
    (void)state;
    table("a\tb\nfoo\t1\n1,000\t0\nabout 6.02e+23 or 2.500\t1\n");
    assert_reads(WITH("'columns': 'a', 'classes': 'auto'"), DTF_INT32, 0, 2, 0, 1);
    assert_int_equal(count_examples(WITH("'columns': 'a', 'keys': true, 'split': ' ', 'pad': 0"), DTF_INT64, 4), 3);
    table("a,b\nab12,1\n1.23457E+11,0\ncd34,1\n");
    assert_fails(datasets_try(WITH("'columns': 'a', 'keys': true"), DTF_INT64, 0), DTF_INVALID, "lost its last digits");
}

static void an_empty_row_may_be_missing_values(void **state) {
    (void)state;
    table("a\n3\n\n14\n\n");
    assert_fails(datasets_try(WITH("'missing': 0"), DTF_INT32, 0), DTF_INVALID, "line 3", "\"odd_rows\"");
    assert_reads(WITH("'missing': 0, 'odd_rows': 'keep'"), DTF_INT32, 0, 3, 0, 14, 0);
    assert_reads(WITH("'missing': 0, 'odd_rows': 'skip'"), DTF_INT32, 0, 3, 14);
    assert_reads(ALL, DTF_INT32, 0, 3, 14);
    table("a,b\n3,1\n,\n\n14,2\n,\n");
    assert_fails(datasets_try(WITH("'missing': 0"), DTF_INT32, 2), DTF_INVALID, "line 3", "\"odd_rows\"");
    assert_reads(WITH("'missing': 0, 'odd_rows': 'keep'"), DTF_INT32, 2, 3, 1, 0, 0, 14, 2);
    table("a,b\n3,1\n\n14,2\n,\n,\n");
    assert_reads(WITH("'missing': 0"), DTF_INT32, 2, 3, 1, 14, 2);
}

#define SALES "a,420,304\nb,138,408\nc,63,366\nd,156,496\ne,212,102\nf,408,441\n"

static void totals_are_found_far_from_their_rows(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"n,x,y\nTotal,1420,2100\n" SALES, "line 2"},
        {"n,x,y\n" SALES "min,63,102\nmax,420,496\n", "line 8"},
        {"n,x,y\ng,1,9\nh,2,5\n,1400,2131\n" SALES, "line 4"},
    };
    for (size_t i = 0; i < DTF_COUNT(cases); i++) {
        table(cases[i][0]);
        assert_fails(datasets_try(WITH("'except': 'n'"), DTF_INT32, 2), DTF_INVALID, cases[i][1], "totals");
    }
    shards("n,x,y\n" SALES, "n,x,y\ng,31,90\nh,72,5\nZusammen,1500,2212\n");
    assert_fails(datasets_try(SHARDS("'except': 'n'"), DTF_INT32, 2), DTF_INVALID, "p1.csv: line 4", "all the files");
    assert_int_equal(count_examples(SHARDS("'except': 'n', 'odd_rows': 'skip'"), DTF_INT32, 2), 8);
    shards("n,x,y\n" SALES, "n,x,y\ng,31,90\nh,72,5\ni,1700,2012\n");
    assert_int_equal(count_examples(SHARDS("'except': 'n'"), DTF_INT32, 2), 9);

    DTF_AUTO_FREE dtf_text text = {0};
    static const int last[] = {420, 138, 63, 156, 777};
    for (size_t row = 0; row < DTF_COUNT(last); row++) {
        for (int cell = 0; cell < 30; cell++)
            dtf_text_printf(&text, "%s,", row + 1 < DTF_COUNT(last) ? "7" : "");
        dtf_text_printf(&text, "%d\n", last[row]);
    }
    table(text.chars);
    assert_fails(datasets_try(WITH("'columns': 30"), DTF_INT32, 0), DTF_INVALID, "line 5", "totals");
}

// Over a megabyte, with a subtotal after each `group` rows if that is not 0.
static void write_long_table(dtf_text *text, int group, int64_t *total) {
    uint64_t seed = 3;
    int64_t sum = 0;
    *total = 0;
    text->length = 0;
    dtf_text_printf(text, "name,x\n");
    for (int row = 1; row <= 30000; row++) {
        int64_t value = (int64_t)scratch_random(&seed, 1000);
        dtf_text_printf(text, "%36d-,%d\n", row, (int)value);
        sum += value, *total += value;
        if (group && row % group == 0)
            dtf_text_printf(text, "group,%d\n", (int)sum), sum = 0;
    }
}

static void totals_are_found_in_long_files(void **state) {
    (void)state;
    DTF_AUTO_FREE dtf_text text = {0};
    int64_t total;
    write_long_table(&text, 0, &total);
    table(text.chars);
    assert_int_equal(count_examples(WITH("'columns': 'x'"), DTF_FLOAT32, 0), 30000);
    size_t length = text.length;
    for (int mean = 0; mean <= 1; mean++) {
        text.length = length;
        dtf_text_printf(&text, "z,%.*f\n\n", 6 * mean, (double)total / (mean ? 30000 : 1));
        table(text.chars);
        assert_fails(datasets_try(WITH("'columns': 'x'"), DTF_FLOAT32, 0), DTF_INVALID, "line 30002", "totals");
    }
    text.length = length;
    dtf_text_printf(&text, "Total,%d\nlate,5\n", (int)total);
    table(text.chars);
    assert_fails(datasets_try(WITH("'columns': 'x'"), DTF_FLOAT32, 0), DTF_INVALID, "line 30002", "totals");
    text.length = length;
    dtf_text_printf(&text, ",\nlate,5\n");
    table(text.chars);
    assert_fails(datasets_try(WITH("'columns': 'x', 'missing': 0"), DTF_FLOAT32, 0), DTF_INVALID, "line 30002",
                 "empty");
    write_long_table(&text, 5000, &total);
    table(text.chars);
    assert_fails(datasets_try(WITH("'columns': 'x'"), DTF_FLOAT32, 0), DTF_INVALID, "line 5002", "totals");
    assert_int_equal(count_examples(WITH("'columns': 'x', 'odd_rows': 'skip'"), DTF_FLOAT32, 0), 30000);
}

#define FRACTIONS "1.5,2.5,0.5\n0.5,1.5,9.5\n7.5,0.5,4.5\n2.5,6.5,0.5\n3.5,1.5,8.5\n"

static void a_header_is_no_example(void **state) {
    (void)state;
    static const char *const doubtful[] = {
        "0,1,2\n0.5,1,2\n",
        "0,1,2\n5,7,9\n",
        "0,1\n0.5,1.5\n2.5,0.25\n",
        "0,1\n3,4\n5,6\n",
        "id,0,1\na,0.5,1.5\n",
        "0,1,label\n0.5,1.5,a\n2.5,3,b\n",
        "2019,2020,2021\n5,7,9\n",
        ",0\n7,1\n3,0\n",
        "0,2,3\n" FRACTIONS,
        "0,1,2,0\n"
        "1.5,2.5,0.5,7\n0.5,1.5,9.5,3\n7.5,0.5,4.5,8\n2.5,6.5,0.5,1\n3.5,1.5,8.5,2\n",
        "0,1\n31,15\n2,2\n48,37\n30,1\n1,32\n22,10\n"};
    for (size_t i = 0; i < DTF_COUNT(doubtful); i++) {
        table(doubtful[i]);
        assert_fails(datasets_try(WITH("'columns': 1"), DTF_FLOAT32, 0), DTF_INVALID, "line 1", "\"header\"");
        assert_int_equal(count_examples(WITH("'columns': 1, 'header': false"), DTF_FLOAT32, 0),
                         count_examples(WITH("'columns': 1, 'header': true"), DTF_FLOAT32, 0) + 1);
    }
    table("0\n52\n29\n12\n70\n8\n");
    assert_fails(datasets_try(ALL, DTF_INT32, 0), DTF_INVALID, "line 1", "\"header\"");
    table("0,0,0\n" FRACTIONS);
    assert_int_equal(count_examples(ALL, DTF_FLOAT32, 3), 6);
    table("0,1\n0,25\n1,7\n2,40\n30,2\n31,9\n");
    assert_int_equal(count_examples(ALL, DTF_INT32, 2), 6);
    table("0,1\n1,0\n1,1\n0,0\n");
    assert_reads(ALL, DTF_INT32, 2, 0, 1, 1, 0, 1, 1, 0, 0);
    assert_reads(WITH("'header': true"), DTF_INT32, 2, 1, 0, 1, 1, 0, 0);
    table("0,1,2\n5,7,9\n0,1,2\n");
    assert_fails(datasets_try(WITH("'header': true"), DTF_INT32, 3), DTF_INVALID, "line 3", "\"odd_rows\"");
    assert_reads(WITH("'header': true, 'odd_rows': 'keep'"), DTF_INT32, 3, 5, 7, 9, 0, 1, 2);

    static const char *const plain[] = {
        ",0\n0,5\n1,8\n",
        "# a,b\n1,5\n2,8\n",
        "# a b\n1 5\n2 8\n",
        "# 0,1\n1,5\n2,8\n",
        "# one\n# two\n# three\n1,5\n2,8\n",
        "|1x3 Cross validator\n1, 5\n2, 8\n\n",
        "# a,b\n1,5\n# a,b\n2,8\n",
    };
    for (size_t i = 0; i < DTF_COUNT(plain); i++) {
        table(plain[i]);
        assert_reads(WITH("'columns': 1"), DTF_INT32, 0, 5, 8);
        assert_int_equal(count_examples(WITH("'columns': 1, 'keys': true"), DTF_INT64, 0), 2);
    }
    table("a,b\n1,5\nA,B\n2,8\n");
    assert_reads(WITH("'columns': 1"), DTF_INT32, 0, 5, 8);
    table("user,item\n1,5\n2,8\n");
    assert_reads(WITH("'keys': true"), DTF_INT64, 2, 1, 5, 2, 8);
    table("a,b\n1,5\n3,3\nb,a\n8,2\n");
    assert_fails(datasets_try(WITH("'keys': true, 'header': true"), DTF_INT64, 2), DTF_INVALID, "line 4",
                 "another order");

    static const char *const texts[] = {"user\nu1\nu2\n", "pet\ncat\ndog\ncat\ndog\n", "id\n7\n9\n"};
    for (size_t i = 0; i < DTF_COUNT(texts); i++) {
        table(texts[i]);
        assert_fails(datasets_try(WITH("'keys': true"), DTF_INT64, 0), DTF_INVALID, "line 1", "\"header\"");
    }
    table("2024-01-02\n1970-01-01\n");
    assert_reads(ALL, DTF_INT64, 0, 1704153600, 0);
}

static void a_stray_quote_swallows_no_rows(void **state) {
    (void)state;
    table("query\ty\n\"weird al\t1\nplain\t0\nvinyl 12\"\t1\nlast\t0\n");
    assert_fails(datasets_try(WITH("'columns': 'y'"), DTF_INT32, 0), DTF_INVALID, "line 2", "3 lines", "\"quotes\"");
    assert_reads(WITH("'columns': 'y', 'quotes': false"), DTF_INT32, 0, 1, 0, 1, 0);
    assert_reads(WITH("'columns': 'y', 'quotes': true"), DTF_INT32, 0, 1, 0);
    table("1,\"a\n0,b\"\n1,c\n");
    assert_fails(datasets_try(WITH("'columns': 0"), DTF_INT32, 0), DTF_INVALID, "line 1", "\"quotes\"");
    table("\"a\nb\n12\"\nc\n");
    assert_fails(datasets_try(WITH("'keys': true"), DTF_INT64, 0), DTF_INVALID, "line 1", "\"quotes\"");
    table("y,text\n1,\"Hello\nworld, goodbye\"\n0,x\n");
    assert_reads(WITH("'columns': 'y'"), DTF_INT32, 0, 1, 0);
    table("y,text\npos,\"Good stuff\nslow, though\"\nneg,x\n");
    assert_reads(WITH("'columns': 'y', 'classes': 'auto'"), DTF_INT32, 0, 1, 0);
    table("y,text\n1,\"Hi\n7,well, ok\n3,oh, bye\"\n2,z\n");
    assert_fails(datasets_try(WITH("'columns': 'y'"), DTF_INT32, 0), DTF_INVALID, "line 2", "\"quotes\"");
}

static dtf_status try_as_input(const char *source) {
    DTF_AUTO_FREE char *text = dtf_format("{'x': %s}", source);
    json_auto_t *split = datasets_json(text);
    json_auto_t *changed = dtf_split_with_path(split, "t.csv");
    DTF_AUTO_FREE char *moved = json_dumps(json_object_get(changed, "x"), 0);
    return datasets_try(moved, DTF_INT32, 2);
}

static void another_files_options_drop_no_example(void **state) {
    (void)state;
    table("5,50\n6,60\n");
    assert_reads(WITH("'skip_lines': 1"), DTF_INT32, 2, 6, 60);
    assert_fails(try_as_input("{'skip_lines': 1}"), DTF_INVALID, "\"skip_lines\" would drop \"5,50\"");
    assert_fails(try_as_input("{'header': true}"), DTF_INVALID, "line 1", "\"header\" would drop");
    table("a,b\n6,60\n");
    assert_succeeds(try_as_input("{'skip_lines': 1}"));
    assert_succeeds(try_as_input("{'header': true}"));
    table("Exported,2024\n6,60\n");
    assert_succeeds(try_as_input("{'skip_lines': 1}"));

    shards("Title\n1,2\n", "3,4\n5,9\n");
    assert_fails(datasets_try(SHARDS("'skip_lines': 1"), DTF_INT32, 2), DTF_INVALID, "p1.csv", "drop \"3,4\"");
    shards("a,b\n1,2\n", "3,4\n");
    assert_fails(datasets_try(SHARDS("'skip_lines': 1"), DTF_INT32, 2), DTF_INVALID, "p1.csv", "drop \"3,4\"");
    assert_fails(datasets_try(SHARDS("'header': true, 'columns': '0-1'"), DTF_INT32, 2), DTF_INVALID, "p1.csv: line 1",
                 "\"header\"");
    assert_reads(SHARDS("'columns': ['b', 'a']"), DTF_INT32, 2, 2, 1, 4, 3);
    shards("3,4\n5,9\n", "Title\n1,2\n");
    assert_fails(datasets_try(SHARDS("'skip_lines': 1"), DTF_INT32, 2), DTF_INVALID, "drop \"3,4\" from p0.csv");
    shards("Monday\n1,2\n", "Tuesday\n3,4\n");
    assert_reads(SHARDS("'skip_lines': 1"), DTF_INT32, 2, 1, 2, 3, 4);
}

static void shards_are_laid_out_alike(void **state) {
    (void)state;
    shards("age,pay\n1,10\n", "pay,age\n20,2\n");
    assert_reads(SHARDS("'columns': [0, 1], 'header': true"), DTF_INT32, 2, 1, 10, 2, 20);
    assert_reads(SHARDS("'columns': 0"), DTF_INT32, 0, 1, 2);
    shards("age,pay\n1,10\n", "Alter,Lohn\n2,20\n");
    assert_reads(SHARDS("'columns': 0"), DTF_INT32, 0, 1, 2);
    shards("1,10\n", "0,2,20\n");
    assert_fails(datasets_try(SHARDS("'columns': 1"), DTF_INT32, 0), DTF_INVALID, "p1.csv", "3 columns",
                 "p0.csv has 2");
    shards("a,1\nb|c,2\nd,4\n", "e|f,3\n");
    assert_reads(SHARDS("'columns': 1, 'keys': true"), DTF_INT64, 0, 1, 2, 4, 3);
    shards("from,to\nRome,Oslo\n", "from,to\nBern,Riga\n");
    assert_fails(datasets_try(SHARDS("'keys': true"), DTF_INT64, 2), DTF_INVALID, "p1.csv", "\"header\"");
}

static void the_decimal_mark_is_settled_once(void **state) {
    (void)state;
    shards("v;w\n1.234,50;1\n", "v;w\n1.234;1\n980;2\n");
    assert_reads(SHARDS("'columns': 'v'"), DTF_FLOAT32, 0, 1234.5, 1234, 980);
    shards("v;w\n1.234;1\n980;2\n", "v;w\n0,5;1\n1.234,50;1\n");
    assert_reads(SHARDS("'columns': 'v'"), DTF_FLOAT32, 0, 1234, 980, 0.5, 1234.5);
    shards("v;w\n1,250;1\n", "v;w\n0,5;1\n");
    assert_reads(SHARDS("'columns': 'v'"), DTF_FLOAT32, 0, 1.25, 0.5);
    shards("v;w\n1.250;1\n", "v;w\n0.5;1\n");
    assert_reads(SHARDS("'columns': 'v'"), DTF_FLOAT32, 0, 1.25, 0.5);
    shards("v;w\n1.250;1\n", "v;w\n0,5;1\n");
    assert_fails(datasets_try(SHARDS("'columns': 'v'"), DTF_FLOAT32, 0), DTF_INVALID, "p0.csv", "\"decimal\"");
    shards("v;w\n1.5;1\n", "v;w\n0,5;1\n");
    assert_fails(datasets_try(SHARDS("'columns': 'v'"), DTF_FLOAT32, 0), DTF_INVALID, "p1.csv", "\"decimal\"");

    DTF_AUTO_FREE dtf_text text = {0};
    dtf_text_printf(&text, "v;w\n");
    for (int row = 0; row < 30000; row++)
        dtf_text_printf(&text, "12.000;%40s\n", "x");
    dtf_text_printf(&text, "1.000.000;x\n");
    table(text.chars);
    dtf_dataset *dataset;
    assert_succeeds(datasets_open(&(column_case){WITH("'columns': 'v'"), DTF_INT32, 0}, 1, NULL, &dataset));
    int32_t first;
    gather_examples(dataset, 0, (dtf_order){0}, 0, 1, &first);
    dtf_dataset_close(dataset);
    assert_int_equal(first, 12000);
}

static void thousands_are_not_read_as_fractions(void **state) {
    (void)state;
    static const char *const doubtful[] = {
        "v;w\n12.000;1\n13.500;2\n", "v\tw\n12.000\t1\n980\t2\n",      "v\n12.000\n13.500\n",
        "v,w\n12.000,1\n980,2\n",    "v,w\n12.000,\"0,5\"\n1.125,2\n", "v;w\n12.000;1.2\n980;1.3\n",
    };
    for (size_t i = 0; i < DTF_COUNT(doubtful); i++) {
        table(doubtful[i]);
        assert_fails(datasets_try(WITH("'columns': 'v'"), DTF_FLOAT32, 0), DTF_INVALID, "line 2", "\"decimal\"");
        assert_fails(datasets_try(WITH("'columns': 'v', 'keys': true"), DTF_INT64, 0), DTF_INVALID, "\"decimal\"");
        assert_int_equal(count_examples(WITH("'columns': 'v', 'decimal': ','"), DTF_INT32, 0), 2);
    }
    static const char *const fractions[] = {"v,w\n12.000,1\n1.125,2\n", "v w\n12.000 1\n1.125 2\n",
                                            "v;w\n12.000;0.125\n1.125;2\n", "v,w\n12,1\n1.125,2\n"};
    for (size_t i = 0; i < DTF_COUNT(fractions); i++) {
        table(fractions[i]);
        assert_reads(WITH("'columns': 'v'"), DTF_FLOAT32, 0, 12, 1.125);
    }
    table("v,w\n12.000 €,1\n45.500 €,2\n");
    assert_fails(datasets_try(WITH("'columns': 'v'"), DTF_FLOAT32, 0), DTF_INVALID, "line 2", "\"decimal\"");
    table("v,w\n12.000,1\n45.000,2\n");
    assert_fails(datasets_try(ALL, DTF_INT32, 2), DTF_INVALID, "line 2", "\"decimal\"");
    assert_fails(try_as_input("{'decimal': ','}"), DTF_INVALID, "line 2", "would read as thousands");
    table("v;w\n0.5;12.000\n0.25;980\n");
    assert_fails(datasets_try(ALL, DTF_FLOAT32, 2), DTF_INVALID, "line 2", "in thousands", "\"decimal\"");
    shards("v;w\n1.5;1\n", "v;w\n12.000;1,5\n");
    assert_fails(datasets_try(SHARDS("'columns': 'v'"), DTF_FLOAT32, 0), DTF_INVALID, "p1.csv", "in thousands");
    for (int step = 1; step <= 100; step *= 100) {
        DTF_AUTO_FREE dtf_text text = {0};
        for (int row = 0; row < 200; row++)
            dtf_text_printf(&text, "%d.%03d\tx\n", 1 + row % 7, row * 37 * step % 1000);
        table(text.chars);
        if (step == 1)
            assert_int_equal(count_examples(WITH("'columns': 0"), DTF_FLOAT32, 0), 200);
        else
            assert_fails(datasets_try(WITH("'columns': 0"), DTF_FLOAT32, 0), DTF_INVALID, "\"decimal\"");
    }
    table("12.000\n0.125\n");
    assert_reads(ALL, DTF_FLOAT32, 0, 12, 0.125);
    table("id;v\n1;1,250|2\n2;0,5\n");
    assert_reads(WITH("'columns': 'v', 'split': '|', 'pad': 0"), DTF_FLOAT32, 2, 1.25, 2, 0.5, 0);
    table("1|2\n3|4\n");
    assert_reads(WITH("'split': '|'"), DTF_FLOAT32, 2, 1, 2, 3, 4);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(odd_rows_are_refused_or_skipped),
        SCRATCH_TEST(examples_that_resemble_totals_are_read),
        SCRATCH_TEST(totals_are_found_in_long_files),
        SCRATCH_TEST(a_header_is_no_example),
        SCRATCH_TEST(a_stray_quote_swallows_no_rows),
        SCRATCH_TEST(another_files_options_drop_no_example),
        SCRATCH_TEST(shards_are_laid_out_alike),
        SCRATCH_TEST(the_decimal_mark_is_settled_once),
        SCRATCH_TEST(thousands_are_not_read_as_fractions),
        SCRATCH_TEST(words_among_ids_are_examples),
        SCRATCH_TEST(numbers_among_words_are_words),
        SCRATCH_TEST(an_empty_row_may_be_missing_values),
        SCRATCH_TEST(totals_are_found_far_from_their_rows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
