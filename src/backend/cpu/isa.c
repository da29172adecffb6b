#include "backend/cpu/isa.h"

#include "base/diag.h"

#include <stdlib.h>
#include <strings.h>

const char *ak_isa_name(ak_isa isa)
{
    static const char *const names[AK_ISA_COUNT] = {"scalar", "neon", "avx2", "avx512"};
    return names[isa];
}

#if defined(AK_HAVE_AVX2)
#include <cpuid.h>

/* Bits of XCR0: the registers that the system saves when it switches threads. */
#define SAVES_YMM 0x06U
#define SAVES_ZMM 0xe6U

static bool has_all(unsigned bits, unsigned wanted)
{
    return (bits & wanted) == wanted;
}

static bool x86_supports(unsigned saved_state, unsigned extended_features)
{
    unsigned a = 0;
    unsigned b = 0;
    unsigned c = 0;
    unsigned d = 0;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !has_all(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C))
        return false;
    __asm__ volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    return has_all(a, saved_state) && __get_cpuid_count(7, 0, &a, &b, &c, &d) &&
           has_all(b, extended_features);
}
#endif

bool ak_isa_supported(ak_isa isa)
{
    switch (isa) {
    case AK_ISA_SCALAR:
#if defined(AK_HAVE_NEON)
    case AK_ISA_NEON:
#endif
        return true;
#if defined(AK_HAVE_AVX2)
    case AK_ISA_AVX2:
        return x86_supports(SAVES_YMM, bit_AVX2);
#endif
#if defined(AK_HAVE_AVX512)
    case AK_ISA_AVX512:
#if defined(AK_USE_SIMDE)
        return x86_supports(SAVES_YMM, bit_AVX2);
#else
        return x86_supports(SAVES_ZMM,
                            bit_AVX2 | bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL);
#endif
#endif
    default:
        return false;
    }
}

bool ak_isa_multiplies_bf16(ak_isa isa)
{
#if defined(AK_HAVE_AVX512) && !defined(AK_USE_SIMDE)
    unsigned a = 0, b = 0, c = 0, d = 0;
    return isa == AK_ISA_AVX512 && __get_cpuid_count(7, 0, &a, &b, &c, &d) && a >= 1 &&
           __get_cpuid_count(7, 1, &a, &b, &c, &d) && has_all(a, bit_AVX512BF16);
#else
    return isa == AK_ISA_AVX512;
#endif
}

anekit_status ak_isa_select(ak_isa *out, anekit_diags *diags)
{
    ak_isa best = AK_ISA_COUNT - 1;
    while (!ak_isa_supported(best))
        best--;
    *out = best;
    const char *wanted = getenv("ANEKIT_ISA");
    if (!wanted || !*wanted)
        return ANEKIT_OK;
    for (ak_isa isa = 0; isa < AK_ISA_COUNT; isa++) {
        if (strcasecmp(wanted, ak_isa_name(isa)) != 0)
            continue;
        if (!ak_isa_supported(isa))
            return ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, "unsupported-isa", NULL,
                           "ANEKIT_ISA asks for %s, which this CPU lacks; its best is %s",
                           ak_isa_name(isa), ak_isa_name(best));
        *out = isa;
        return ANEKIT_OK;
    }
    return ak_fail_argument(diags, "ANEKIT_ISA is '%s'; expected scalar, avx2, avx512 or neon",
                            wanted);
}
