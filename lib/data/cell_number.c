#include "data/cell_number.h"

#include "data/coder.h"

dtf_status dtf_cell_number(dtf_number_style style, const char *text, size_t length, dtf_decimal *number,
                           bool *is_number) {
    char mark = style.mark ? style.mark : '.', other_mark = mark == '.' ? ',' : '.';
    bool read = *is_number = dtf_decimal_parse(text, length, mark, number);
    if (read && (style.given || !number->grouped))
        return DTF_OK;
    dtf_decimal other;
    bool read_otherwise = dtf_decimal_parse(text, length, other_mark, &other);
    if (!read_otherwise || (read && other.grouped))
        return DTF_OK;
    dtf_phrase found = dtf_quote_text(text, length);
    if (read)
        return dtf_invalid("found %s, which is a fraction or in thousands; set \"decimal\" to \",\" or \".\" to say "
                           "which is the decimal mark",
                           found.chars);
    return dtf_invalid("found %s, expected a number with '%c' as its decimal mark, as %s", found.chars, mark,
                       style.given ? "\"decimal\" says" : "the rows above suggest; \"decimal\" sets the mark");
}
