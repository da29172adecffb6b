/* The chips, and the figures that others have published for them. docs/rules.md has the sources. */
#ifndef AK_CHIP_CHIP_H
#define AK_CHIP_CHIP_H

#include "base/diag.h"

#include <anekit/chip.h>

typedef enum ak_generation {
    AK_M1,
    AK_M2,
    AK_M3,
    AK_M4,
    AK_M5,
    AK_GENERATION_COUNT,
} ak_generation;

/* Sets of generations. */
enum {
    AK_ON_M1 = 1 << AK_M1,
    AK_ON_M2 = 1 << AK_M2,
    AK_ON_M3 = 1 << AK_M3,
    AK_ON_M4 = 1 << AK_M4,
    AK_ON_M5 = 1 << AK_M5,
    AK_ON_ALL = (1 << AK_GENERATION_COUNT) - 1,
};

typedef enum ak_variant {
    AK_VARIANT_BASE,
    AK_VARIANT_PRO,
    AK_VARIANT_MAX,
    AK_VARIANT_ULTRA,
    AK_VARIANT_PHONE,
} ak_variant;

/* Limits that every chip shares. */
#define AK_CHIP_MAX_RANK 5
#define AK_CHIP_MAX_CHANNELS 65536
#define AK_CHIP_ROW_BYTES 64                /* a port's rows are padded to this */
#define AK_CHIP_MAX_COMPILES 119            /* in one process, roughly */
#define AK_CHIP_MAX_LOADED_PROGRAMS 128     /* in one process, roughly */
#define AK_CHIP_SAFE_PROGRAMS 100           /* stays clear of both */
#define AK_CHIP_MAX_WEIGHT_BYTES 2000000000 /* in one program, roughly */
#define AK_CHIP_COMPILE_BACKOFF_S 15        /* after a failed compile */

/* What the variants of a generation share. A figure that nobody has published is 0. */
typedef struct ak_family {
    const char *architecture; /* "h13", without the variant's letter */
    int64_t max_extent;       /* of W, H or a matmul dimension */
    int64_t max_kernel_width;
    int64_t doubtful_kernel_width; /* one more, where sources differ; else max_kernel_width */
    int64_t max_kernel_height;
    int64_t operand_bytes; /* what fits on the chip, per operand */
    double rated_tops;
    double fp16_tflops;  /* the best measured, on a long chain */
    double int8_speedup; /* with int8 weights and activations */
    double weight_gb_s;  /* the rate at which weights stream */
    double least_dispatch_ms, greatest_dispatch_ms;
} ak_family;

extern const ak_family ak_families[AK_GENERATION_COUNT];

typedef struct ak_chip {
    anekit_chip info; /* name, label, generation's name, and whether that is inferred */
    ak_generation generation;
    ak_variant variant;
} ak_chip;

static inline const ak_family *ak_chip_family(const ak_chip *chip)
{
    return &ak_families[chip->generation];
}

static inline bool ak_chip_in(const ak_chip *chip, unsigned generations)
{
    return (generations >> chip->generation & 1U) != 0;
}

/* "m4-pro", "A17 Pro", "iPhone 15" or "Apple M2 Max", in any letter case. The error lists what
 * would work. Chips are static. */
anekit_status ak_chip_find(const char *name, const ak_chip **out, anekit_diags *diags);
/* The base chip of a generation. */
const ak_chip *ak_chip_of(ak_generation generation);
/* NULL past the end. */
const ak_chip *ak_chip_at(size_t index);
/* The base chip for an architecture such as "h16g", or NULL. A base M5 may also report h16. */
const ak_chip *ak_chip_from_architecture(const char *architecture);

/* How a program reaches the engine. The first three are the direct routes. */
typedef enum ak_route {
    AK_ROUTE_CLIENT, /* _ANEClient, the default */
    AK_ROUTE_MEMORY, /* _ANEInMemoryModel */
    AK_ROUTE_E5RT,   /* the Espresso runtime's C API */
    AK_ROUTE_COREML,
    AK_ROUTE_COUNT,
} ak_route;

/* Sets of routes. */
enum {
    AK_VIA_COREML = 1 << AK_ROUTE_COREML,
    AK_VIA_DIRECT = AK_VIA_COREML - 1,
    AK_VIA_ANY = AK_VIA_DIRECT | AK_VIA_COREML,
};

/* In any letter case. NULL is the default route. */
anekit_status ak_route_find(const char *name, ak_route *out, anekit_diags *diags);
const char *ak_route_name(ak_route route);

typedef struct ak_target {
    const ak_chip *chip;
    ak_route route;
} ak_target;

#endif
