#include "base/utf8_locale.h"

locale_t utf8_locale_enter(void)
{
    return uselocale(newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0));
}

void utf8_locale_leave(locale_t previous)
{
    locale_t entered = uselocale(previous);
    if (entered != previous) {
        freelocale(entered);
    }
}
