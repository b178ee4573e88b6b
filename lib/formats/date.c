#include "formats/date.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

typedef struct {
    const char *at, *end;
} cursor;

typedef struct {
    int year, month, day;
} calendar_day;

static bool take(cursor *in, char wanted) {
    bool found = in->at < in->end && *in->at == wanted;
    in->at += found;
    return found;
}

static bool at_digit(const cursor *in) {
    return in->at < in->end && *in->at >= '0' && *in->at <= '9';
}

static bool is_letter(char c) {
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
}

// Returns how many there were.
static int take_digits(cursor *in, int most, int *value) {
    int count = 0;
    for (*value = 0; count < most && at_digit(in); count++)
        *value = 10 * *value + (*in->at++ - '0');
    return count;
}

// In any letter case. A word may be cut short to `fewest` letters.
static bool take_word(cursor *in, const char *word, size_t fewest) {
    size_t length = 0;
    for (; in->at + length < in->end && is_letter(in->at[length]); length++)
        if ((in->at[length] | 0x20) != word[length])
            return false;
    in->at += length >= fewest ? length : 0;
    return length >= fewest;
}

// Spreadsheets put a narrow no-break space before AM and PM.
static bool take_spaces(cursor *in) {
    const char *start = in->at;
    while (take(in, ' '))
        continue;
    if (in->end - in->at >= 3 && memcmp(in->at, "\u202f", 3) == 0)
        in->at += 3;
    return in->at > start;
}

static bool take_gap(cursor *in) {
    bool marked = take(in, ',') || take(in, '-') || take(in, '/') || take(in, '.');
    return take_spaces(in) || marked;
}

static bool take_month_name(cursor *in, int *month) {
    static const char *const names[] = {"january", "february", "march",     "april",   "may",      "june",
                                        "july",    "august",   "september", "october", "november", "december"};
    for (*month = 1; *month <= 12; ++*month)
        if (take_word(in, names[*month - 1], 3))
            return true;
    return false;
}

static void skip_weekday(cursor *in) {
    static const char *const names[] = {"monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"};
    for (int i = 0; i < 7 && !at_digit(in); i++)
        if (take_word(in, names[i], 3))
            take_gap(in);
}

static dtf_date_outcome take_year(cursor *in, int *year) {
    int digits = take_digits(in, 4, year);
    return digits == 4 ? DTF_DATE_READ : digits == 2 && !at_digit(in) ? DTF_DATE_NO_CENTURY : DTF_DATE_NONE;
}

// With dots the day is first wherever dates are written so.
static dtf_date_outcome order_day_and_month(int first, int second, char mark, int order, calendar_day *date) {
    bool known = order == DTF_DAY_FIRST || order == DTF_MONTH_FIRST;
    if (!known && mark != '.' && first != second && first <= 12 && second <= 12)
        return DTF_DATE_AMBIGUOUS;
    bool day_first = known ? order == DTF_DAY_FIRST : mark == '.' || first > 12;
    date->day = day_first ? first : second;
    date->month = day_first ? second : first;
    return DTF_DATE_READ;
}

static dtf_date_outcome take_date(cursor *in, int order, calendar_day *date) {
    skip_weekday(in);
    int first, second, digits = take_digits(in, 4, &first);
    if (digits == 0) {
        bool read = take_month_name(in, &date->month) && take_gap(in) && take_digits(in, 2, &date->day) && take_gap(in);
        return read ? take_year(in, &date->year) : DTF_DATE_NONE;
    }
    char mark = in->at < in->end ? *in->at : '\0';
    if (digits == 3 || !take_gap(in))
        return DTF_DATE_NONE;
    if (digits <= 2 && !at_digit(in)) {
        date->day = first;
        return take_month_name(in, &date->month) && take_gap(in) ? take_year(in, &date->year) : DTF_DATE_NONE;
    }
    if (mark == ' ' || mark == ',' || !take_digits(in, 2, &second) || !take(in, mark))
        return DTF_DATE_NONE;
    if (digits == 4) {
        *date = (calendar_day){first, second, 0};
        return take_digits(in, 2, &date->day) ? DTF_DATE_READ : DTF_DATE_NONE;
    }
    dtf_date_outcome outcome = take_year(in, &date->year);
    return outcome == DTF_DATE_READ ? order_day_and_month(first, second, mark, order, date) : outcome;
}

static bool count_days(calendar_day date, int64_t *days) {
    static const int before[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365};
    enum { DAYS_BEFORE_1970 = 719162 };
    bool leap = date.year % 4 == 0 && (date.year % 100 != 0 || date.year % 400 == 0);
    if (date.year < 1 || date.month < 1 || date.month > 12 || date.day < 1 ||
        date.day > before[date.month] - before[date.month - 1] + (leap && date.month == 2))
        return false;
    int years = date.year - 1;
    *days = 365 * years + years / 4 - years / 100 + years / 400 + before[date.month - 1] + (leap && date.month > 2) +
            date.day - 1 - DAYS_BEFORE_1970;
    return true;
}

static dtf_date_outcome take_time(cursor *in, int64_t *micros) {
    int hour, minute, second = 0;
    if (!take_digits(in, 2, &hour) || !take(in, ':') || take_digits(in, 2, &minute) != 2)
        return DTF_DATE_NONE;
    *micros = 0;
    if (take(in, ':')) {
        if (take_digits(in, 2, &second) != 2)
            return DTF_DATE_NONE;
        if (take(in, '.') || take(in, ','))
            for (int64_t unit = DTF_SECOND_MICROS / 10; at_digit(in); unit /= 10)
                *micros += unit * (*in->at++ - '0');
    }
    take_spaces(in);
    bool afternoon = take_word(in, "pm", 2), twelve_hours = afternoon || take_word(in, "am", 2);
    if (hour > (twelve_hours ? 12 : 23) || minute > 59 || second > 60)
        return DTF_DATE_IMPOSSIBLE;
    hour = twelve_hours ? hour % 12 + 12 * afternoon : hour;
    *micros += (3600 * hour + 60 * minute + second) * DTF_SECOND_MICROS;
    return DTF_DATE_READ;
}

static dtf_date_outcome take_zone(cursor *in, int64_t *ahead) {
    take_spaces(in);
    if (!take_word(in, "z", 1) && !take_word(in, "utc", 3) && !take_word(in, "gmt", 3) && in->at < in->end &&
        is_letter(*in->at))
        return DTF_DATE_BAD_ZONE;
    bool behind = take(in, '-');
    int hours = 0, minutes = 0;
    if (behind || take(in, '+')) {
        if (!take_digits(in, 2, &hours) || ((take(in, ':') || at_digit(in)) && take_digits(in, 2, &minutes) != 2))
            return DTF_DATE_NONE;
    }
    *ahead = (behind ? -60 : 60) * DTF_SECOND_MICROS * (60 * hours + minutes);
    return in->at < in->end ? DTF_DATE_NONE : hours > 23 || minutes > 59 ? DTF_DATE_IMPOSSIBLE : DTF_DATE_READ;
}

dtf_date_outcome dtf_date_parse(const char *text, size_t length, int order, int64_t *micros) {
    cursor in = {text, text + length};
    int64_t days = 0, time = 0, ahead = 0;
    // 12:30 alone may as well be minutes and seconds, or a score.
    bool time_alone = length > 5 && (text[1] == ':' || text[2] == ':');
    dtf_date_outcome outcome = DTF_DATE_READ;
    if (!time_alone) {
        calendar_day date = {0};
        if ((outcome = take_date(&in, order, &date)) != DTF_DATE_READ)
            return outcome;
        if (!count_days(date, &days))
            return DTF_DATE_IMPOSSIBLE;
    }
    if (in.at < in.end) {
        if (!time_alone && !take(&in, 'T') && (take(&in, ','), !take_spaces(&in)))
            return DTF_DATE_NONE;
        if ((outcome = take_time(&in, &time)) == DTF_DATE_READ)
            outcome = take_zone(&in, &ahead);
    }
    *micros = days * DTF_DAY_MICROS + time - ahead;
    return outcome;
}

size_t dtf_date_format(int64_t micros, char text[DTF_DATE_TEXT_BYTES]) {
    int fraction = (int)(micros % DTF_SECOND_MICROS);
    time_t seconds = micros / DTF_SECOND_MICROS - (fraction < 0);
    struct tm at = {0};
    gmtime_r(&seconds, &at);
    int length = snprintf(text, DTF_DATE_TEXT_BYTES, "%04d-%02d-%02d", at.tm_year + 1900, at.tm_mon + 1, at.tm_mday);
    if (micros % DTF_DAY_MICROS == 0)
        return (size_t)length;
    length += snprintf(text + length, DTF_DATE_TEXT_BYTES - (size_t)length, " %02d:%02d:%02d.%06d", at.tm_hour,
                       at.tm_min, at.tm_sec, fraction < 0 ? fraction + (int)DTF_SECOND_MICROS : fraction);
    while (text[length - 1] == '0')
        length--;
    length -= text[length - 1] == '.';
    text[length] = '\0';
    return (size_t)length;
}
