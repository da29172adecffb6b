/* A program beside its legalized form, both on the reference interpreter. */
#ifndef AK_TESTS_LEGAL_TRIAL_H
#define AK_TESTS_LEGAL_TRIAL_H

#include "support/recipe.h"

typedef struct legal_trial {
    const char *label; /* for messages */
    const char *chip;
    const char *rule; /* of which there must be a change, and no warning left; may be NULL */
    double size;      /* float inputs lie within this of 0, and integers within 2; 0 means 1 */
    bool calibrates;  /* the inputs are also the sample */
    bool rounds;      /* fp16 results are held in fp16, so that they can overflow */
} legal_trial;

/* Takes the ops and the ports through the legalizer. False, with a message, unless that leaves no
 * error and keeps the outputs and states. It destroys the module. */
bool stays_equal_when_legalized(ak_module *module, const legal_trial *trial);

#endif
