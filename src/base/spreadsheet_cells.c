/* The rules for one line or cell. */
#include <string.h>
#include <strings.h>

#include "base/memory.h"
#include "base/number.h"
#include "base/spreadsheet.h"

#define DIGITS "0123456789"

enum {
    LONGEST_NUMBER = 63,
    GROUP_DIGITS = 3,
};

bool spreadsheet_may_be_title(const char *line, size_t length)
{
    size_t number_count = 0;
    for (size_t start = 0; start < length;) {
        size_t size = strcspn(line + start, SPREADSHEET_SEPARATORS "\n");
        number_count +=
            strcspn(line + start, DIGITS) < size && strspn(line + start, DIGITS ".- \"") >= size;
        start += size + 1;
    }
    return number_count < 2;
}

bool spreadsheet_is_missing(const char *cell, size_t length)
{
    static const char *const spellings[] = {"",   "null", "none", "nan", "<na>",
                                            "na", "n/a",  "#n/a", "\\n"};
    for (size_t index = 0; index < COUNT_OF(spellings); index++) {
        if (strlen(spellings[index]) == length &&
            strncasecmp(cell, spellings[index], length) == 0) {
            return true;
        }
    }
    return false;
}

static bool may_part_thousands(const char *number, const char *mark)
{
    number += *number == '-';
    return *number != '0' && mark > number && mark - number <= GROUP_DIGITS &&
           strspn(mark + 1, DIGITS) == GROUP_DIGITS && mark[1 + GROUP_DIGITS] == '\0';
}

/* Spreadsheets part cells by semicolons in just those countries where the comma is decimal. */
bool spreadsheet_parse_number(const char *cell, size_t length, enum cell_kind kind, char separator,
                              double *value)
{
    char number[LONGEST_NUMBER + 1];
    if (length > LONGEST_NUMBER) {
        return false;
    }
    memcpy(number, cell, length);
    number[length] = '\0';
    char *mark = strpbrk(number, ".,");
    if (mark != NULL) {
        bool is_decimal = separator == ';' ? kind != CELL_COUNT : *mark == '.';
        if (!is_decimal && may_part_thousands(number, mark)) {
            return false;
        }
        *mark = '.';
    }
    return number_parse(number, value);
}
