#include "jinja/date.h"

#include <locale.h>

/* False unless the value is a day that exists, as YYYY-MM-DD. */
static bool read_day(value given, struct tm *day) {
    char text[sizeof "YYYY-MM-DD"] = "";
    if (given.kind != KIND_STRING || given.string->text.length != sizeof text - 1) return false;
    memcpy(text, given.string->text.data, sizeof text - 1);
    if (strptime(text, "%Y-%m-%d", day) != text + sizeof text - 1) return false;
    int day_of_month = day->tm_mday;
    return timegm(day) != -1 && day->tm_mday == day_of_month;
}

static struct tm today(vm *m) {
    struct tm day = {0};
    vm_spend(m, 16);
    if (m->today.kind != KIND_ABSENT) {
        if (!read_day(m->today, &day)) vm_fail(m, "the variable 'today' must be a date such as 2025-01-31");
        return day;
    }
    if (!gmtime_r(&m->now, &day)) vm_fail(m, "the clock is out of range");
    day.tm_hour = day.tm_min = day.tm_sec = 0;
    return day;
}

/* Python's time here has no zone, and so %z and %Z are empty. */
static void print_time_field(vm *m, str *out, span field, const struct tm *time) {
    char format[16] = "", text[128], letter = field.data[field.length - 1];
    if (letter == 'z' || letter == 'Z') return;
    if (letter == 's') { /* strftime would count these from local time */
        str_printf(m, out, "%lld",
                   (long long)timegm(&(struct tm){.tm_year = time->tm_year, .tm_mday = time->tm_yday + 1}));
        return;
    }
    if (letter & 0x80 || !letter) vm_fail(m, "unsupported time format");
    memcpy(format, field.data, field.length);
    vm_spend(m, 16);
    locale_t english = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!english) vm_abort(m, PL_ERR_MEMORY, "out of memory");
    size_t length = strftime_l(text, sizeof text, letter == 'f' ? "000000" : format, time, english);
    freelocale(english);
    str_append(m, out, (span){.data = text, .length = length, .user = span_is_user(field, field.length - 1)});
}

value date_format_today(vm *m, const call *c) {
    span format = value_need_string(m, c->arg[0]);
    struct tm time = today(m);
    str *out = str_create(m);
    size_t copied = 0;
    for (size_t at; (at = span_find(m, format, span_of("%"), copied)) < format.length - 1 && format.length;) {
        size_t last = at + 1;
        while (last + 1 < format.length && last < at + 3 && strchr("-_0^#EO", format.data[last])) last++;
        str_append(m, out, span_cut(format, copied, at));
        copied = last + 1;
        print_time_field(m, out, span_cut(format, at, copied), &time);
    }
    str_append(m, out, span_from(format, copied));
    return str_value(out);
}
