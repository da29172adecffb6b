/* How far a value goes, how sure that is, and the findings that say so. */
#ifndef AK_CHIP_REACH_H
#define AK_CHIP_REACH_H

#include "chip/checker.h"

typedef struct ak_reach {
    double value;
    ak_certainty certainty;
    bool is_open;
} ak_reach;

/* What the samples showed, or the bound if the checker is asking for that. */
ak_range ak_checked_range(ak_checker *checker, const ak_value *value);
ak_reach ak_reach_top(ak_range range);
ak_reach ak_reach_magnitude(ak_range range);
const char *ak_reach_phrase(ak_checker *checker, const char *subject, ak_reach top);

/* Reports "EFFECT, and SUBJECT reaches ...", as gravely as the certainty allows. */
ak_finding *ak_flag_reach(ak_checker *checker, const ak_value *value, const char *effect,
                          const char *subject, ak_reach top);
/* The same, with the value as the subject. */
ak_finding *ak_flag_operand(ak_checker *checker, const ak_value *value, const char *effect,
                            ak_reach top);

#endif
