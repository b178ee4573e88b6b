#include <iconv.h>
#include <math.h>
#include <string.h>

#include "base/file.h"
#include "base/json.h"
#include "base/memory.h"
#include "data/records.h"
#include "formats/decimal.h"
#include "support/datasets.h"
#include "support/gather.h"

static void write_encoded(const char *path, const char *utf8, const char *encoding) {
    size_t left = strlen(utf8), size = 4 * left + 4, room = size;
    DTF_AUTO_FREE char *bytes = dtf_calloc(size, 1);
    char *in = (char *)utf8, *out = bytes;
    iconv_t converter = iconv_open(encoding, "UTF-8");
    assert_int_equal(iconv(converter, &in, &left, &out, &room), 0);
    iconv_close(converter);
    scratch_write(path, bytes, size - room);
}

static int64_t bucket(const char *text, uint64_t buckets) {
    return (int64_t)(dtf_hash_bytes(text, strlen(text)) % buckets);
}

static void assert_is_the_clean_table(const char *features) {
    column_case columns[] = {{features, DTF_FLOAT32, 2},
                             {"{'path': 't', 'columns': 'kind', 'classes': ['cat', 'café']}", DTF_INT64, 0}};
    dtf_dataset *dataset;
    assert_succeeds(datasets_open(columns, 2, NULL, &dataset));
    assert_int_equal(dtf_dataset_size(dataset), 2);
    float x[4];
    int64_t kinds[2];
    gather_examples(dataset, 0, (dtf_order){0}, 0, 2, x);
    gather_examples(dataset, 1, (dtf_order){0}, 0, 2, kinds);
    dtf_dataset_close(dataset);
    assert_memory_equal(x, ((float[]){1.5F, 2, -0.001F, 1234.5F}), sizeof x);
    assert_memory_equal(kinds, ((int64_t[]){0, 1}), sizeof kinds);
}

#define CLEAN "x,é,kind\n1.5,2,cat\n-0.001,1234.5,café\n"
#define BY_NAME "{'path': 't', 'columns': ['x', 'é']}"

static void every_form_reads_as_the_clean_file(void **state) {
    (void)state;
    static const char *const forms[] = {
        CLEAN,
        "x;é;kind\n1.5;2;cat\n-0.001;1234.5;café\n",
        "x\té\tkind\n1.5\t2\tcat\n-0.001\t1234.5\tcafé\n",
        "x|é|kind\n1.5|2|cat\n-0.001|1234.5|café\n",
        "x é  kind\n 1.5 2 cat \n-0.001  1234.5 \"café\"\n",
        "x;é;kind\n1,5;2;cat\n-0,001;1234,5;café\n",
        "x,é,kind\n\"1,5\",2,cat\n\"-0,001\",\"1.234,5\",café\n",
        "x;é;kind\n1,5;2;cat\n\u22120,001;1\u00a0234,5;café\n",
        "x,é,kind\n1.5,2,cat\n-0.001,\"1,234.5\",café\n",
        "x,é,kind\r\n1.5,2,cat\r\n-0.001,1234.5,café\r\n",
        "x,é,kind\r1.5,2,cat\r-0.001,1234.5,café\r",
        "x,é,kind\n1.5,2,cat\n-0.001,1234.5,café",
        "\ufeff" CLEAN,
        "\"x\",\"é\",\"kind\"\n\"1.5\",\"2\",\"cat\"\n\"-0.001\",\"1234.5\",\"café\"",
        "x , é,kind \n 1.5 ,2, \"cat\" \n-0.001,\t1234.5, café\n",
        "\nx,é,kind\n\n1.5,2,cat\n,,\n  \n-0.001,1234.5,café\n,,\n\n",
        "Sizes, by kind\n\n" CLEAN,
        "Sizes,,\nExported,2024,\n,,\n" CLEAN,
        "kind\n" CLEAN,
        "# Sizes\n# " CLEAN,
        "# x é kind\n1.5 2 cat\n-0.001 1234.5 café\n",
        "x::é::kind\n1.5::2::cat\n-0.001::1234.5::café\n",
        "x,e\u0301,kind\n1.5,2,cat\n-0.001,1234.5,café\n",
        "\ufeffx,é,kind\n1.5,2,cat\n\ufeffx,é,kind\n-0.001,1234.5,café\n",
        "sep=;\nx;é;kind\n1.5;2;cat\n-0.001;1234.5;café\n",
        "X,É,Kind\n1.5,2,cat\n-0.001,1234.5,café\n",
        "kind,x,é\ncat,1.5,2\ncafé,-0.001,1234.5\n",
        ",x,é,kind\n0,1.5,2,cat\n1,-0.001,1234.5,café\n",
        "x,é,kind,\n1.5,2,cat,\n-0.001,1234.5,café,\n",
        "x,é,kind\n1.5,2,cat,\n-0.001,1234.5,café,\n",
        "x,é,kind\n150%,$2,cat\n-0.1%,\"$1,234.50\",café\n",
        "x;é;kind\n150 %;2,00\u00a0€;cat\n-0,1\u202f%;1.234,50 €;café\n",
        "x,é,kind\n£1.5,£ 2,cat\n-£0.001,1234.5,café\n",
        "x,é,kind\n15e-1,+2,cat\n-1E-3,1.234500000000000000000e+03,café\n",
    };
    for (size_t i = 0; i < DTF_COUNT(forms); i++) {
        scratch_write_text("t", forms[i]);
        assert_is_the_clean_table(BY_NAME);
        assert_is_the_clean_table("{'path': 't', 'except': 'kind'}");
    }
    scratch_write_text("t", "note,é,kind,x\n\"a \"\"b\"\",\n1,2,cat\",2,cat,1.5\n5\" nail,1234.5,café,-0.001\n");
    assert_is_the_clean_table(BY_NAME);
    static const char *const encodings[] = {"UTF-16LE", "UTF-16BE", "UTF-32LE", "UTF-32BE"};
    for (size_t i = 0; i < DTF_COUNT(encodings); i++) {
        write_encoded("t", "\ufeff" CLEAN, encodings[i]);
        assert_is_the_clean_table(BY_NAME);
        scratch_gzip("t");
        assert_is_the_clean_table(BY_NAME);
    }
}

#define ALL "'t.csv'"
#define WITH(options) "{'path': 't.csv', " options "}"

static void table(const char *text) {
    scratch_write_text("t.csv", text);
}

static void a_row_that_may_be_data_is_data(void **state) {
    (void)state;
    table("1,2\n3,4\n");
    assert_reads(ALL, DTF_INT32, 2, 1, 2, 3, 4);
    assert_reads(WITH("'header': true"), DTF_INT32, 2, 3, 4);
    table("1,2,\n3,4,\n");
    assert_reads(ALL, DTF_INT32, 2, 1, 2, 3, 4);
    table("Title\na,b\n3,4\n");
    assert_reads(WITH("'columns': [1, 0]"), DTF_INT32, 2, 4, 3);
    assert_fails(datasets_try(WITH("'header': false, 'skip_lines': 1"), DTF_INT32, 2), DTF_INVALID, "line 2", "\"a\"");
    table(",0,1,label\n0,5,6,1\n");
    assert_reads(WITH("'columns': '1-3'"), DTF_INT32, 3, 5, 6, 1);
    table("5%,95%\n3,4\n");
    assert_reads(ALL, DTF_FLOAT32, 2, 3, 4);
    table("50%,$2\n25%,$4\n");
    assert_reads(ALL, DTF_FLOAT32, 2, 0.5, 2, 0.25, 4);
    table("NA,?\n3,4\n");
    assert_reads(WITH("'missing': -1"), DTF_INT32, 2, -1, -1, 3, 4);
    table("dog\ncat\n");
    assert_reads(WITH("'classes': ['cat', 'dog']"), DTF_INT32, 0, 1, 0);
    assert_reads(WITH("'hash_buckets': 1000"), DTF_INT64, 0, bucket("0:dog", 1000), bucket("0:cat", 1000));
    table("label\ndog\ncat\n");
    assert_reads(WITH("'classes': ['cat', 'dog']"), DTF_INT32, 0, 1, 0);
    table("1.0e+00 2.0e+00\n3.0e+00 4.0e+00\n");
    assert_reads(ALL, DTF_INT32, 2, 1, 2, 3, 4);
    table("1::2\n3::4\n");
    assert_reads(WITH("'delimiter': '::'"), DTF_INT32, 2, 1, 2, 3, 4);
    table("tags,n\na|b,1\nc|d,2\n");
    assert_reads(WITH("'columns': 1"), DTF_INT32, 0, 1, 2);
    table("y\nx\n1\n");
    assert_fails(datasets_try(ALL, DTF_INT32, 0), DTF_INVALID, "line 2", "\"x\"");
    table("1,x,3\n4,5,6\n");
    assert_fails(datasets_try(ALL, DTF_INT32, 3), DTF_INVALID, "line 1", "\"x\"", "\"header\"");
    table("1,2\n4,5,6\n7,8,9\n");
    assert_fails(datasets_try(ALL, DTF_INT32, 3), DTF_INVALID, "line 1", "short");
    table("1,2\na,b\n3,4\n");
    assert_fails(datasets_try(WITH("'columns': 'a'"), DTF_INT32, 0), DTF_INVALID, "line 1 may be data", "skip_lines");
}

static void ambiguous_numbers_stop(void **state) {
    (void)state;
    table("a;b\n1,234;5\n");
    assert_fails(datasets_try(ALL, DTF_FLOAT32, 2), DTF_INVALID, "line 2", "column \"a\"", "1,234", "\"decimal\"");
    assert_reads(WITH("'decimal': ','"), DTF_FLOAT32, 2, 1.234, 5);
    assert_reads(WITH("'decimal': '.'"), DTF_FLOAT32, 2, 1234, 5);
    table("a;b\n1,234;5\n0,5;1\n");
    assert_reads(ALL, DTF_FLOAT32, 2, 1.234, 5, 0.5, 1);
    table("a;b\n1,234;0.5\n");
    assert_fails(datasets_try(ALL, DTF_FLOAT32, 2), DTF_INVALID, "1,234", "\"decimal\"");
    table("a;b\n1.234;0,5\n");
    assert_fails(datasets_try(ALL, DTF_FLOAT32, 2), DTF_INVALID, "1.234", "\"decimal\"");
    table("a;b\n1.5;0,5\n");
    assert_fails(datasets_try(ALL, DTF_FLOAT32, 2), DTF_INVALID, "0,5", "\"decimal\"");
    table("10 200\n30 400\n");
    assert_fails(datasets_try(ALL, DTF_FLOAT32, 0), DTF_INVALID, "line 1", "10 200");
    table("1,5\n2,25\n");
    assert_fails(datasets_try(ALL, DTF_FLOAT32, 0), DTF_INVALID, "found 2 columns", "\"decimal\"");
    assert_reads(WITH("'decimal': ','"), DTF_FLOAT32, 0, 1.5, 2.25);
    table("x\n1,5\n2,25\n");
    assert_reads(ALL, DTF_FLOAT32, 0, 1.5, 2.25);
    assert_reads(WITH("'columns': 0"), DTF_FLOAT32, 0, 1.5, 2.25);
}

static void values_of_every_kind(void **state) {
    (void)state;
    table("a,b\n1,NA\nnan,NULL\n?, \n#N/A,2\n");
    assert_reads(WITH("'missing': -0.5"), DTF_FLOAT32, 2, 1, -0.5, -0.5, -0.5, -0.5, -0.5, -0.5, 2);
    assert_fails(datasets_try(WITH("'missing': -0.5"), DTF_INT32, 2), DTF_INVALID, "\"missing\"", "-0.5");
    table("a\n1\n\"\"\n\n2\n");
    assert_reads(WITH("'missing': 7, 'odd_rows': 'skip'"), DTF_UINT8, 0, 1, 7, 2);
    table("1.0,+1,1e3,TRUE,false,-9007199254740992\n");
    assert_reads(ALL, DTF_INT64, 6, 1, 1, 1000, 1, 0, -0x1p53);
    table("-inf,.5,5.,16777217,1e-50\n");
    assert_reads(WITH("'round': true"), DTF_FLOAT32, 5, -INFINITY, 0.5, 5, 16777216, 0);
    assert_fails(datasets_try(ALL, DTF_FLOAT32, 5), DTF_INVALID, "change to 16777216", "\"round\"");
    table("16777216,-16777218,16777217.0,16777217e0\n");
    assert_reads(ALL, DTF_FLOAT32, 4, 16777216, -16777218, 16777216, 16777216);
    table("y\n-1\n1.0\nNA\n?\n");
    assert_reads(WITH("'classes': [1, -1, 'NA'], 'missing': -2"), DTF_INT64, 0, 1, 0, 2, -2);
    table("a,b,c\n1,\"x\"\"\r\ny\",é\n2,NA,a\n");
    assert_reads(WITH("'columns': ['c', 'b'], 'hash_buckets': 99991"), DTF_INT64, 2, bucket("0:é", 99991),
                 bucket("1:x\"\ny", 99991), bucket("0:a", 99991), bucket("1:NA", 99991));
    assert_reads(WITH("'columns': 'b', 'hash_buckets': 1, 'missing': 5"), DTF_INT32, 0, 0, 5);
    assert_fails(datasets_try(WITH("'columns': 'b', 'hash_buckets': 257"), DTF_UINT8, 0), DTF_INVALID,
                 "257 hash buckets");
    write_encoded("t.csv", "名前\n犬\n", "SHIFT_JIS");
    assert_reads(WITH("'columns': '名前', 'classes': ['猫', '犬'], 'encoding': 'shift_jis'"), DTF_INT32, 0, 1);
}

static void reals_round_as_strtod_does(void **state) {
    (void)state;
    uint64_t seed = 5;
    for (int i = 0; i < 50000; i++) {
        // Half way between two floats is where a sloppy conversion shows.
        float low = ldexpf(1 + (float)scratch_random(&seed, 1 << 23) * 0x1p-23F, (int)scratch_random(&seed, 240) - 120);
        double middle = ((double)low + nextafterf(low, INFINITY)) / 2;
        DTF_AUTO_FREE char *text =
            dtf_format("%.*g", 1 + i % 19, i % 3 ? middle : nextafter(middle, i % 2 ? 0 : INFINITY));
        dtf_decimal number;
        float got = 0;
        assert_true(dtf_decimal_parse(text, strlen(text), '.', &number) && dtf_decimal_to_float(&number, &got));
        assert_true(got == (float)strtod(text, NULL));
    }
}

static void bad_tables_say_where_and_why(void **state) {
    (void)state;
    static const char *const cases[][4] = {
        {"a,b\r\n1,2\r\n\r\n3,x\r\n", ALL, "t.csv: line 4: column \"b\"", "found \"x\", expected a number"},
        {"a,b\n1,cat\n", ALL, "line 2", "set \"classes\" or \"hash_buckets\""},
        {"a,b\n1,50%\n", ALL, "line 2", "\"50%\", expected uint8"},
        {"a,b\n1,$5%\n", ALL, "line 2", "expected a number"},
        {"a,b\n1,-$-5\n", ALL, "line 2", "expected a number"},
        {"a,b\n1,$true\n", ALL, "line 2", "expected a number"},
        {"a,b\n1,%\n", ALL, "line 2", "expected a number"},
        {"1,1\n1,100%\n", WITH("'classes': [0, 1]"), "line 2", "expected one of the classes"},
        {"a,b,c\n1,2,\"\n\r\"\n1,2.5,\n", WITH("'columns': '0-1'"), "line 5: column \"b\"", "\"2.5\", expected uint8"},
        {"a,b\n1,256\n", ALL, "line 2", "from 0 to 255"},
        {"a,b\n1,\n", ALL, "line 2: column \"b\": found an empty cell", "\"missing\""},
        {"a,b\n1,2\n3\n", ALL, "line 3", "found 1 cell, expected 2; it ends before column \"b\""},
        {"a,b\n1,2\n3,4\n5,6,7\n", ALL, "line 4", "found 3 cells, expected 2"},
        {"a,b\n5,6,7\n", ALL, "line 2", "found 3 cells, expected 2"},
        {"a,b\n1,2\n3,\"4\n5,6\n", ALL, "line 3", "never closed"},
        {"a,b\n1,2\n\"3\"4,5\n", ALL, "line 3", "closing quote"},
        {"age,b\n1,2\n", WITH("'columns': ['aeg', 'b']"), "line 1 has \"age\", \"b\"", "did you mean \"age\""},
        {"a,b,y\n1,2,3\n", WITH("'except': 'z'"), "t.csv", "no column is named \"z\""},
        {"1,2\n", WITH("'columns': ['a', 'b']"), "t.csv", "found no header"},
        {"1,2\n", WITH("'columns': '1-2'"), "no column 2", "found 2 columns"},
        {"a,a,b\n1,2,3\n", WITH("'columns': ['a', 'b']"), "t.csv", "two columns named \"a\""},
        {"a,b,c\n1,2,3\n", ALL, "found 3 columns (\"a\", \"b\", \"c\")", "expected 2"},
        {"cat,cat\ncat,Dog\n", WITH("'classes': ['cat', 'dog']"), "line 2: column 1 (from 0)", "\"cat\", \"dog\""},
        {"a,b\n1,\x81\n", ALL, "line 2: found the byte 0x81", "\"encoding\""},
        {"a,b,c\r\n1,2,\r\n3,4,caf\xe9", WITH("'columns': '0-1'"), "line 3", "\"encoding\""},
        {"a,b\n", ALL, "t.csv", "no examples"},
        {"\n\n", ALL, "t.csv", "no examples"},
        {"\xff\xfe"
         "12,",
         ALL, "t.csv", "0x2c, which starts no whole character of UTF-16LE"},
        {"1,2\n", WITH("'encoding': 'klingon'"), "t.csv", "unknown encoding"},
    };
    for (size_t i = 0; i < DTF_COUNT(cases); i++) {
        table(cases[i][0]);
        assert_fails(datasets_try(cases[i][1], DTF_UINT8, 2), DTF_INVALID, cases[i][2], cases[i][3]);
    }
    DTF_AUTO_FREE char *endless = memset(dtf_calloc(DTF_LONGEST_RECORD + 101, 1), '1', DTF_LONGEST_RECORD + 100);
    endless[1] = '\n';
    table(endless);
    assert_fails(datasets_try(ALL, DTF_FLOAT32, 0), DTF_INVALID, "line 2 is longer than the limit of 64 MB");
}

static void files_of_one_source_follow_the_first_header(void **state) {
    (void)state;
    scratch_write_text("1.csv", "Title\na,b,y\n1,2,0\n\n");
    scratch_write_text("2.csv", "");
    scratch_write_text("3.csv", "y;B;a\n0;4;3\n");
    assert_reads("{'path': '*.csv', 'except': 'y'}", DTF_INT32, 2, 1, 2, 3, 4);
    dtf_dataset *dataset;
    column_case columns[] = {{"{'path': '*.csv', 'columns': 1}", DTF_INT32, 0},
                             {"{'path': '*.csv', 'columns': 0}", DTF_INT32, 0}};
    assert_succeeds(datasets_open(columns, 2, NULL, &dataset));
    json_auto_t *notes = dtf_dataset_notes(dataset);
    json_auto_t *description = dtf_dataset_describe(dataset, 0);
    dtf_dataset_close(dataset);
    json_auto_t *expected_notes =
        datasets_json("['1.csv: passed over 1 line above the header and 1 empty row',"
                      " '1.csv: took line 2 for a header', '3.csv: took line 1 for a header']");
    assert_true(json_equal(notes, expected_notes));
    json_auto_t *expected = datasets_json(
        "{'path': '3.csv', 'bytes': 12, 'examples': 1, 'compression': 'none', 'encoding': 'UTF-8',"
        " 'delimiter': ';', 'decimal': '.', 'header': ['y', 'B', 'a'], 'header_line': 1, 'title_lines': 0,"
        " 'empty_rows': 0, 'repeated_headers': 0, 'odd_rows': 0, 'columns': [2], 'names': ['a']}");
    json_t *files = json_object_get(json_array_get(json_object_get(description, "placeholders"), 1), "files");
    assert_true(json_equal(json_array_get(files, 2), expected));
    scratch_write_text("4.csv", "a,c,y\n5,6,0\n");
    assert_fails(datasets_try("{'path': '*.csv', 'except': 'y'}", DTF_INT32, 2), DTF_INVALID, "4.csv", "named \"b\"");
}

static void text_is_utf8_unless_it_says_otherwise(void **state) {
    (void)state;
    write_encoded("t.csv", "é,b\n1,2\n", "UTF-16BE");
    assert_fails(datasets_try(ALL, DTF_INT32, 2), DTF_INVALID, "line 1: found a zero byte", "\"encoding\"");
    assert_reads(WITH("'columns': 'é', 'encoding': 'utf-16be'"), DTF_INT32, 0, 1);
    write_encoded("t.csv", "1::Misérables, Les::Drama|War\n2::Heat::War\n", "LATIN1");
    assert_reads(WITH("'columns': 1, 'encoding': 'latin1', 'classes': ['Heat', 'Misérables, Les']"), DTF_INT32, 0, 1,
                 0);
    assert_reads(WITH("'columns': 2, 'encoding': 'latin1', 'split': '|', 'pad': 9, 'classes': ['War', 'Drama']"),
                 DTF_INT32, 2, 1, 0, 0, 9);
    table("\ufeffé,b\n1,2\n");
    assert_reads(WITH("'columns': 'é', 'encoding': 'latin1'"), DTF_INT32, 0, 1);
    table("a,b\nZürich,1\n");
    assert_fails(datasets_try(WITH("'columns': 'b', 'encoding': 'latin1'"), DTF_INT32, 0), DTF_INVALID, "is UTF-8",
                 "\"encoding\"");
    assert_reads(WITH("'columns': 'b', 'encoding': 'utf8'"), DTF_INT32, 0, 1);

    // Characters lie across every boundary between blocks, and the fault is in none of the first.
    DTF_AUTO_FREE dtf_text text = {0};
    for (int row = 0; row < 150000; row++)
        dtf_text_printf(&text, "7,%s\n", row / 20000 % 2 ? "plain" : "€€é");
    table(text.chars);
    assert_succeeds(datasets_try(WITH("'columns': 1, 'classes': ['plain', '€€é']"), DTF_INT32, 0));
    dtf_text_printf(&text, "7,\xe2\x82\n");
    table(text.chars);
    assert_fails(datasets_try(WITH("'columns': 0"), DTF_INT32, 0), DTF_INVALID, "line 150001: found the byte 0xe2");
}

static void an_input_file_may_lack_the_label(void **state) {
    (void)state;
    static const char *const cases[][4] = {
        {"{'x': {'columns': '1-2'}, 'y': {'columns': 0}}", "9,1,2\n", "1,2\n", "a,b\n1,2\n"},
        {"{'x': {'columns': [0, 2]}, 'y': {'columns': 1}}", "1,9,2\n", "1,2\n", "a,b\n1,2\n"},
        {"{'x': {'except': 0}, 'y': {'columns': 0}}", "9,1,2\n", "1,2\n", "a,b\n1,2\n"},
        {"{'x': {'except': 'y'}, 'y': {'columns': 'y'}}", "a,y,b\n1,,2\n", "a,b\n1,2\n", ",a,b\n0,1,2\n"},
    };
    for (size_t i = 0; i < DTF_COUNT(cases); i++) {
        json_auto_t *split = datasets_json(cases[i][0]);
        json_auto_t *changed = dtf_split_with_path(split, "t.csv");
        DTF_AUTO_FREE char *source = json_dumps(json_object_get(changed, "x"), 0);
        for (int form = 1; form < 4; form++) {
            table(cases[i][form]);
            assert_reads(source, DTF_INT32, 2, 1, 2);
        }
    }
    table("1,2\n");
    assert_fails(datasets_try(WITH("'except': 0"), DTF_INT32, 2), DTF_INVALID, "found 1 column");
}

typedef struct {
    uint64_t seed;
    char delimiter;
    const char *line_end;
    bool decimal_comma, quote_all, spaces;
    dtf_text text;
    int64_t lines;
} dialect;

static bool one_in(dialect *style, uint64_t count) {
    return scratch_random(&style->seed, count) == 0;
}

static void put_cell(dialect *style, const char *cell, bool first) {
    bool quoted = style->quote_all || strchr(cell, style->delimiter) || strpbrk(cell, "\"\n");
    dtf_text_append(&style->text, &style->delimiter, !first);
    dtf_text_append(&style->text, " ", style->spaces);
    dtf_text_append(&style->text, "\"", quoted);
    for (const char *c = cell; *c; style->lines += *c++ == '\n') {
        const char *spelled = *c == '\n' ? style->line_end : *c == '"' ? "\"\"" : NULL;
        dtf_text_append(&style->text, spelled ? spelled : c, spelled ? strlen(spelled) : 1);
    }
    dtf_text_append(&style->text, "\"", quoted);
}

static void end_line(dialect *style) {
    dtf_text_printf(&style->text, "%s", style->line_end);
    style->lines++;
}

static void put_random_row(dialect *style, int turn, float *x, int64_t *id) {
    static const char *const words[] = {"a", "naïve", "two words", "x,y;z|w", "say \"hi\"", "one\n2,3\n4;5", "€"};
    static const char *const absent[] = {"", "NA", "NaN", "null", "?"};
    const char *word = words[scratch_random(&style->seed, DTF_COUNT(words))];
    DTF_AUTO_FREE char *key = dtf_format("0:%s", word);
    *id = bucket(key, 1000003);
    *x = (float)scratch_random(&style->seed, 200000) / 16 - 5000;
    DTF_AUTO_FREE char *number = dtf_format(one_in(style, 2) ? "%.4f" : "%+.9e", *x);
    *strchr(number, '.') = style->decimal_comma ? ',' : '.';
    bool missing = one_in(style, 10);
    *x = missing ? -1 : *x;
    const char *cells[] = {missing ? absent[scratch_random(&style->seed, DTF_COUNT(absent))] : number, word, "7"};
    for (int i = 0; i < 3; i++)
        put_cell(style, cells[(i + turn) % 3], i == 0);
}

static void check_random_table(uint64_t seed, int64_t rows, dtf_team team) {
    dialect style = {.seed = seed};
    style.delimiter = ",;\t|"[scratch_random(&style.seed, 4)];
    style.line_end = (const char *[]){"\n", "\r\n", "\r"}[scratch_random(&style.seed, 3)];
    style.decimal_comma = one_in(&style, 2), style.quote_all = one_in(&style, 4), style.spaces = one_in(&style, 4);
    if (one_in(&style, 3)) {
        dtf_text_printf(&style.text, one_in(&style, 2) ? "sep=%c" : "Report%c", style.delimiter);
        end_line(&style);
    }
    int turn = (int)scratch_random(&style.seed, 3);
    for (int i = 0; i < 3; i++)
        put_cell(&style, (const char *[]){one_in(&style, 2) ? "X" : "x", "word", "index"}[(i + turn) % 3], i == 0);
    DTF_AUTO_FREE float *x = DTF_NEW_ARRAY(float, 2 * rows);
    DTF_AUTO_FREE int64_t *ids = DTF_NEW_ARRAY(int64_t, 2 * rows);
    for (int64_t row = 0; row < rows; row++) {
        end_line(&style);
        if (one_in(&style, 20)) {
            dtf_text_append(&style.text, (char[]){style.delimiter, style.delimiter}, scratch_random(&style.seed, 3));
            end_line(&style);
        }
        put_random_row(&style, turn, &x[row], &ids[row]);
    }
    if (one_in(&style, 2))
        end_line(&style);
    const char *encoding = (const char *[]){"UTF-8", "UTF-16", "UTF-32", "UTF-8"}[seed % 4];
    write_encoded("t.csv", style.text.chars, encoding);
    if (one_in(&style, 4))
        scratch_gzip("t.csv");

    column_case columns[] = {{WITH("'columns': 'x', 'missing': -1"), DTF_FLOAT32, 0},
                             {WITH("'columns': 'word', 'hash_buckets': 1000003"), DTF_INT64, 0}};
    dtf_data_options options = {.cache_dir = "t.csv/none", .team = team};
    dtf_dataset *dataset;
    assert_succeeds(dtf_context(datasets_open(columns, 2, &options, &dataset), "seed %d", (int)seed));
    assert_int_equal(dtf_dataset_size(dataset), rows);
    gather_examples(dataset, 0, (dtf_order){0}, 0, rows, x + rows);
    gather_examples(dataset, 1, (dtf_order){0}, 0, rows, ids + rows);
    dtf_dataset_close(dataset);
    assert_memory_equal(x, x + rows, (size_t)rows * sizeof *x);
    assert_memory_equal(ids, ids + rows, (size_t)rows * sizeof *ids);

    if (rows > 1000) {
        end_line(&style);
        put_cell(&style, "5", true);
        write_encoded("t.csv", style.text.chars, encoding);
        DTF_AUTO_FREE char *place = dtf_format("line %d: the row is short", (int)style.lines + 1);
        assert_fails(datasets_open(columns, 2, &options, &dataset), DTF_INVALID, place);
    }
    free(style.text.chars);
}

static void random_tables_in_random_dialects(void **state) {
    (void)state;
    dtf_pool *pool = dtf_pool_new(3);
    for (uint64_t seed = 0; seed < 200; seed++)
        check_random_table(seed, seed % 25 ? 1 + (int64_t)seed % 30 : 5000, (dtf_team){pool, 4});
    check_random_table(1001, 40000, (dtf_team){0});
    check_random_table(1004, 70000, (dtf_team){pool, 2});
    dtf_pool_free(pool);
}

static void rows_longer_than_a_block(void **state) {
    (void)state;
    DTF_AUTO_FREE dtf_text text = {0};
    dtf_text_printf(&text, "n,note\n");
    for (int row = 0; row < 12; row++)
        dtf_text_printf(&text, "%d,\"a\n%*s\n\"\n", row, row == 9 || row == 11 ? 2500000 : 1, "");
    table(text.chars);
    assert_reads(WITH("'columns': 'n'"), DTF_INT32, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(every_form_reads_as_the_clean_file),
        SCRATCH_TEST(a_row_that_may_be_data_is_data),
        SCRATCH_TEST(ambiguous_numbers_stop),
        SCRATCH_TEST(values_of_every_kind),
        cmocka_unit_test(reals_round_as_strtod_does),
        SCRATCH_TEST(bad_tables_say_where_and_why),
        SCRATCH_TEST(files_of_one_source_follow_the_first_header),
        SCRATCH_TEST(text_is_utf8_unless_it_says_otherwise),
        SCRATCH_TEST(an_input_file_may_lack_the_label),
        SCRATCH_TEST(random_tables_in_random_dialects),
        SCRATCH_TEST(rows_longer_than_a_block),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
