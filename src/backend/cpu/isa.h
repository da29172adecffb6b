/* The instruction sets that kernels are compiled for, and the choice among them at run time. */
#ifndef AK_CPU_ISA_H
#define AK_CPU_ISA_H

#include <anekit/status.h>

#include <stdbool.h>

/* Of those that one CPU supports, the later is the faster. */
typedef enum ak_isa {
    AK_ISA_SCALAR,
    AK_ISA_NEON,
    AK_ISA_AVX2,
    AK_ISA_AVX512,
    AK_ISA_COUNT,
} ak_isa;

const char *ak_isa_name(ak_isa isa);

/* Whether this build has its kernels and this CPU and system can run them. */
bool ak_isa_supported(ak_isa isa);

/* Whether, on this CPU, it also has products of bf16 pairs (AVX512-BF16). */
bool ak_isa_multiplies_bf16(ak_isa isa);

/* The one that ANEKIT_ISA names, or else the best. An unknown or unsupported name is an error. */
anekit_status ak_isa_select(ak_isa *out, anekit_diags *diags);

/* A kernel family defines `const TYPE AK_ISA(name)` in an .inc file, which name_scalar.c,
 * name_avx2.c, name_avx512.c and name_neon.c include after their header from simd/. Then:
 *
 *     AK_ISA_DECLARE(TYPE, name);
 *     static const TYPE *const tables[AK_ISA_COUNT] = AK_ISA_TABLES(name);
 */
#define AK_ISA_DECLARE(type, name)                                                                 \
    extern const type name##_scalar, name##_neon, name##_avx2, name##_avx512

#if defined(AK_HAVE_AVX2) && defined(AK_HAVE_AVX512)
#define AK_ISA_TABLES(name)                                                                        \
    {                                                                                              \
        &name##_scalar, NULL, &name##_avx2, &name##_avx512                                         \
    }
#elif defined(AK_HAVE_AVX2)
#define AK_ISA_TABLES(name)                                                                        \
    {                                                                                              \
        &name##_scalar, NULL, &name##_avx2, NULL                                                   \
    }
#elif defined(AK_HAVE_NEON)
#define AK_ISA_TABLES(name)                                                                        \
    {                                                                                              \
        &name##_scalar, &name##_neon, NULL, NULL                                                   \
    }
#else
#define AK_ISA_TABLES(name)                                                                        \
    {                                                                                              \
        &name##_scalar, NULL, NULL, NULL                                                           \
    }
#endif

#endif
