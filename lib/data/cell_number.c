#include "data/cell_number.h"

#include "data/coder.h"

// '.' or ',', or 0 if nothing settles it.
static char mark_of(const dtf_number_style *style) {
    if (style->given)
        return style->mark;
    if (!style->ask || style->ask(style->source, DTF_HAS_DECIMAL_POINTS))
        return '.';
    return style->ask(style->source, DTF_HAS_DECIMAL_COMMAS) ? ',' : 0;
}

dtf_status dtf_cell_number(dtf_number_style style, const char *text, size_t length, dtf_decimal *number,
                           bool *is_number) {
    bool with_point = *is_number = dtf_decimal_parse(text, length, '.', number);
    if (with_point && (!number->marked || (!number->grouped && mark_of(&style) == '.')))
        return DTF_OK;
    dtf_decimal other;
    bool with_comma = dtf_decimal_parse(text, length, ',', &other);
    *is_number = with_point || with_comma;
    if (!*is_number)
        return DTF_OK;
    char mark = mark_of(&style);
    if (mark == ',' || !with_point)
        *number = other;
    if (with_point && with_comma) {
        if (mark && (!number->grouped || style.given || (style.ask && style.ask(style.source, DTF_HAS_THOUSANDS))))
            return DTF_OK;
        return dtf_invalid("found %s, which is a fraction or in thousands; set \"decimal\" to \",\" or \".\" to say "
                           "which is the decimal mark",
                           dtf_quote_text(text, length).chars);
    }
    if (!mark || with_comma == (mark == ','))
        return DTF_OK;
    return dtf_invalid("found %s, expected a number with '%c' as its decimal mark%s",
                       dtf_quote_text(text, length).chars, mark,
                       style.given ? ", as \"decimal\" says"
                       : style.ask ? ", as the source's earlier numbers have; \"decimal\" sets the mark"
                                   : "");
}
