#include "chip/chip.h"

#include <ctype.h>
#include <strings.h>

#define MEBIBYTE (INT64_C(1) << 20)

const ak_family ak_families[AK_GENERATION_COUNT] = {
    [AK_M1] = {"h13", 16384, 13, 13, 29, 2 * MEBIBYTE, 11, 8.1, 1.4, 51, 0.19, 0.23},
    [AK_M2] = {"h14", 16384, 16, 16, 0, 2 * MEBIBYTE, 15.8, 0, 0, 51, 0, 0.25},
    [AK_M3] = {"h15", 16384, 16, 16, 0, 2 * MEBIBYTE, 15.8, 18.2, 1.14, 0, 0.19, 0.25},
    [AK_M4] = {"h16", 65536, 15, 16, 0, 2 * MEBIBYTE, 38, 18.6, 1.88, 64, 0.07, 0.11},
    [AK_M5] = {"h17", 65536, 15, 15, 0, 2 * MEBIBYTE, 0, 19.3, 1.88, 130, 0.07, 0.11},
};

#define MAC(n, suffix, words, variant)                                                             \
    {                                                                                              \
        {"m" #n suffix, "M" #n words, "m" #n, false}, AK_M##n, variant                             \
    }
#define MACS(n)                                                                                    \
    MAC(n, "", "", AK_VARIANT_BASE), MAC(n, "-pro", " Pro", AK_VARIANT_PRO),                       \
        MAC(n, "-max", " Max", AK_VARIANT_MAX), MAC(n, "-ultra", " Ultra", AK_VARIANT_ULTRA)
#define VARIANTS_PER_GENERATION 4
#define PHONE(n, name, label)                                                                      \
    {                                                                                              \
        {name, label, "m" #n, true}, AK_M##n, AK_VARIANT_PHONE                                     \
    }
#define IPHONE(n, name, label) PHONE(n, "iphone-" name, "iPhone " label)

/* A phone's chip goes to the generation with the nearest rated TOPS, or else to the newest. */
static const ak_chip chips[] = {
    MACS(1),
    MACS(2),
    MACS(3),
    MACS(4),
    MACS(5),
    PHONE(1, "a14", "A14"),
    PHONE(2, "a15", "A15"),
    PHONE(3, "a16", "A16"),
    PHONE(4, "a17", "A17"),
    PHONE(4, "a17-pro", "A17 Pro"),
    PHONE(4, "a18", "A18"),
    PHONE(4, "a18-pro", "A18 Pro"),
    PHONE(5, "a19", "A19"),
    PHONE(5, "a19-pro", "A19 Pro"),
    IPHONE(1, "12", "12"),
    IPHONE(1, "12-mini", "12 mini"),
    IPHONE(1, "12-pro", "12 Pro"),
    IPHONE(1, "12-pro-max", "12 Pro Max"),
    IPHONE(2, "13", "13"),
    IPHONE(2, "13-mini", "13 mini"),
    IPHONE(2, "13-pro", "13 Pro"),
    IPHONE(2, "13-pro-max", "13 Pro Max"),
    IPHONE(2, "se-3", "SE 3"),
    IPHONE(2, "14", "14"),
    IPHONE(2, "14-plus", "14 Plus"),
    IPHONE(3, "14-pro", "14 Pro"),
    IPHONE(3, "14-pro-max", "14 Pro Max"),
    IPHONE(3, "15", "15"),
    IPHONE(3, "15-plus", "15 Plus"),
    IPHONE(4, "15-pro", "15 Pro"),
    IPHONE(4, "15-pro-max", "15 Pro Max"),
    IPHONE(4, "16", "16"),
    IPHONE(4, "16e", "16e"),
    IPHONE(4, "16-plus", "16 Plus"),
    IPHONE(4, "16-pro", "16 Pro"),
    IPHONE(4, "16-pro-max", "16 Pro Max"),
    IPHONE(5, "17", "17"),
    IPHONE(5, "17e", "17e"),
    IPHONE(5, "air", "Air"),
    IPHONE(5, "17-pro", "17 Pro"),
    IPHONE(5, "17-pro-max", "17 Pro Max"),
};

const ak_chip *ak_chip_at(size_t index)
{
    return index < AK_COUNT(chips) ? &chips[index] : NULL;
}

const ak_chip *ak_chip_of(ak_generation generation)
{
    return &chips[generation * VARIANTS_PER_GENERATION];
}

/* Lower case, without separators, the maker's name or "Bionic". False if it does not fit. */
static bool squeeze_name(const char *name, char *to, size_t size_bytes)
{
    size_t length = 0;
    name += strspn(name, " ");
    if (strncasecmp(name, "apple", 5) == 0)
        name += 5;
    for (; *name && strcasecmp(name, "bionic") != 0; name++) {
        if (strchr(" -_", *name))
            continue;
        if (length + 1 == size_bytes)
            return false;
        to[length++] = (char)tolower((unsigned char)*name);
    }
    to[length] = '\0';
    return true;
}

anekit_status ak_chip_find(const char *name, const ak_chip **out, anekit_diags *diags)
{
    char wanted[32], candidate[32];
    *out = NULL;
    if (name && squeeze_name(name, wanted, sizeof wanted)) {
        for (size_t i = 0; i < AK_COUNT(chips); i++) {
            if (squeeze_name(chips[i].info.name, candidate, sizeof candidate) &&
                ak_streq(wanted, candidate)) {
                *out = &chips[i];
                return ANEKIT_OK;
            }
        }
    }
    return ak_fail(diags, ANEKIT_ERROR_ARGUMENT, "unknown-chip", NULL,
                   "unknown chip '%s': use m1 to m5, optionally with -pro, -max or -ultra, a14 to "
                   "a19-pro, or a phone from iphone-12 on, such as iphone-15-pro",
                   name ? name : "");
}

const ak_chip *ak_chip_from_architecture(const char *architecture)
{
    for (int i = 0; architecture && i < AK_GENERATION_COUNT; i++) {
        size_t length = strlen(ak_families[i].architecture);
        if (strncasecmp(architecture, ak_families[i].architecture, length) == 0 &&
            !isdigit((unsigned char)architecture[length]))
            return ak_chip_of((ak_generation)i);
    }
    return NULL;
}

const anekit_chip *anekit_chip_at(size_t index)
{
    return index < AK_COUNT(chips) ? &chips[index].info : NULL;
}

anekit_status anekit_chip_find(const char *name, const anekit_chip **out, anekit_diags *diags)
{
    if (!out)
        return ak_fail_argument(diags, "anekit_chip_find needs a place for the chip");
    const ak_chip *chip;
    *out = NULL;
    AK_TRY(ak_chip_find(name, &chip, diags));
    *out = &chip->info;
    return ANEKIT_OK;
}

static const char *const route_names[AK_ROUTE_COUNT] = {"client", "memory", "e5rt", "coreml"};

const char *ak_route_name(ak_route route)
{
    return route_names[route];
}

anekit_status ak_route_find(const char *name, ak_route *out, anekit_diags *diags)
{
    for (int i = 0; i < AK_ROUTE_COUNT; i++) {
        if (!name || strcasecmp(name, route_names[i]) == 0) {
            *out = (ak_route)i;
            return ANEKIT_OK;
        }
    }
    return ak_fail(diags, ANEKIT_ERROR_ARGUMENT, "unknown-route", NULL,
                   "unknown route '%s': use client, memory, e5rt or coreml", name);
}
