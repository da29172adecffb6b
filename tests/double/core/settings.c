#include "core/settings.h"

#include "control.h"
#include "core/ledger.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct {
    const char *name;
    _Atomic(const char *) text;
    atomic_long number;
} settings[] = {
#define SETTING(identifier, name, initial) {name, initial},
    DBL_SETTINGS(SETTING)};

static struct {
    const char *name;
    atomic_long skips, strikes;
} faults[] = {
#define FAULT(identifier, name) {name},
    DBL_FAULTS(FAULT)};

const char *dbl_text(dbl_setting setting)
{
    return settings[setting].text;
}

long dbl_number(dbl_setting setting)
{
    return settings[setting].number;
}

static bool take_one(atomic_long *count)
{
    long seen = *count;
    while (seen > 0 && !atomic_compare_exchange_weak(count, &seen, seen - 1)) {
    }
    return seen > 0;
}

bool dbl_strikes(dbl_fault fault)
{
    if (take_one(&faults[fault].skips) || !take_one(&faults[fault].strikes))
        return false;
    dbl_count(DBL_FAULTS_STRUCK, 1);
    return true;
}

void dbl_delay(void)
{
    usleep((useconds_t)dbl_number(DBL_DELAY_MS) * 1000);
}

/* "TIMES" or "always", then perhaps "@SKIPS". */
static void arm(int fault, const char *value)
{
    const char *skips = strchr(value, '@');
    faults[fault].skips = skips ? strtol(skips + 1, NULL, 10) : 0;
    faults[fault].strikes = strncmp(value, "always", 6) == 0 ? LONG_MAX : strtol(value, NULL, 10);
}

static void apply(const char *name, const char *value)
{
    for (int i = 0; i < DBL_SETTING_COUNT; i++) {
        if (strcmp(settings[i].name, name) == 0) {
            /* The old text stays, since another thread may be reading it. */
            settings[i].text = dbl_need(strdup(value));
            settings[i].number = strtol(value, NULL, 10);
            return;
        }
    }
    for (int i = 0; i < DBL_FAULT_COUNT; i++) {
        if (strcmp(faults[i].name, name) == 0) {
            arm(i, value);
            return;
        }
    }
    dbl_die("no setting or fault is named '%s'", name);
}

void ane_double_set(const char *text)
{
    char *copy = dbl_need(strdup(text)), *rest = copy;
    for (char *value; (value = strsep(&rest, ","));) {
        const char *name = strsep(&value, "=");
        if (*name)
            apply(name, value ? value : "1");
    }
    free(copy);
}

void ane_double_heal(void)
{
    for (int i = 0; i < DBL_FAULT_COUNT; i++)
        arm(i, "0");
    ane_double_set("paused=0,reversed=0,error-code=0,refuse=");
}

__attribute__((constructor)) static void read_environment(void)
{
    for (int i = 0; i < DBL_SETTING_COUNT; i++)
        settings[i].number = strtol(settings[i].text, NULL, 10);
    const char *text = getenv("ANEKIT_DOUBLE");
    ane_double_set(text ? text : "");
}
