#include "llm/generate/sample.h"

#include <math.h>

/* Below e^-40 of the likeliest token, a whole vocabulary weighs less than one part in 10^10. */
#define NEGLIGIBLE_LOG 40

int32_t ak_likeliest(const float *logits, size_t count)
{
    size_t best = 0;
    float greatest = -INFINITY;
    for (size_t i = 0; i < count; i++) {
        if (logits[i] <= greatest)
            continue;
        if (!isfinite(logits[i]))
            return -1;
        greatest = logits[i];
        best = i;
    }
    return isfinite(greatest) ? (int32_t)best : -1;
}

static bool precedes(ak_candidate a, ak_candidate b)
{
    return a.logit > b.logit || (a.logit == b.logit && a.token < b.token);
}

static void sift_down(ak_candidate *heap, size_t count, size_t at)
{
    ak_candidate moving = heap[at];
    for (size_t child = 2 * at + 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && precedes(heap[child + 1], heap[child]);
        if (!precedes(heap[child], moving))
            break;
        heap[at] = heap[child];
    }
    heap[at] = moving;
}

typedef struct weigher {
    double greatest, temperature;
} weigher;

static double weigh(const weigher *w, ak_candidate candidate)
{
    return expf((float)((candidate.logit - w->greatest) / w->temperature));
}

/* Moves the likeliest to the end, best last, until there are `most` or they weigh `enough`. Only
 * those are sorted. Returns their number, and their weight in *total. */
static size_t take_best(ak_candidate *heap, size_t count, size_t most, double enough,
                        const weigher *w, double *total)
{
    for (size_t at = count / 2; at-- > 0;)
        sift_down(heap, count, at);
    size_t taken = 0;
    for (*total = 0; taken < AK_MIN(most, count) && *total < enough; taken++) {
        size_t last = count - 1 - taken;
        ak_candidate best = heap[0];
        heap[0] = heap[last];
        sift_down(heap, last, 0);
        heap[last] = best;
        *total += weigh(w, best);
    }
    return taken;
}

int32_t ak_sample(const float *logits, size_t count, const anekit_generate_options *options,
                  double uniform, ak_candidate *scratch)
{
    int32_t best = ak_likeliest(logits, count);
    if (best < 0 || options->temperature == 0)
        return best;
    weigher w = {logits[best], options->temperature};
    double least = w.greatest - NEGLIGIBLE_LOG * w.temperature, total = 0;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (logits[i] >= least)
            scratch[kept++] = (ak_candidate){logits[i], (int32_t)i};

    if (options->top_k > 0 && options->top_k < kept) {
        scratch += kept - take_best(scratch, kept, options->top_k, INFINITY, &w, &total);
        kept = options->top_k;
    } else {
        for (size_t i = 0; i < kept; i++)
            total += weigh(&w, scratch[i]);
    }
    if (options->top_p > 0 && options->top_p < 1) {
        size_t taken = take_best(scratch, kept, kept, options->top_p * total, &w, &total);
        scratch += kept - taken;
        kept = taken;
    }
    double left = uniform * total;
    for (size_t i = 0; i < kept; i++) {
        left -= weigh(&w, scratch[i]);
        if (left < 0)
            return scratch[i].token;
    }
    return best;
}

double ak_log_probability(const float *logits, size_t count, int32_t token)
{
    int32_t best = ak_likeliest(logits, count);
    if (best < 0)
        return NAN;
    double total = 0;
    for (size_t i = 0; i < count; i++)
        total += expf(logits[i] - logits[best]);
    return (double)logits[token] - logits[best] - log(total);
}
