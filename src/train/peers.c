/* The meetings of a data-parallel run. */
#include "formats/json_read.h"
#include "train/checksum.h"
#include "train/trainer.h"

#include <stdlib.h>

#define MOST_RANKS 65536

static anekit_status outcome(anekit_trainer *trainer, bool is_done, anekit_diags *diags)
{
    if (is_done)
        return ANEKIT_OK;
    trainer->has_lost_peer = true;
    return ak_fail(diags, ANEKIT_ERROR_CANCELLED, "peer-lost", NULL,
                   "the other ranks did not answer: one was lost, or the job was told to end");
}

static anekit_status start_sum(void *context, float *values, size_t count, anekit_diags *diags)
{
    anekit_trainer *t = context;
    return outcome(t, !t->has_lost_peer && t->peers.start_sum(t->peers.context, values, count),
                   diags);
}

static anekit_status finish_sums(void *context, anekit_diags *diags)
{
    anekit_trainer *t = context;
    return outcome(t, !t->has_lost_peer && t->peers.finish_sums(t->peers.context), diags);
}

static anekit_status maximum(void *context, float *values, size_t count, anekit_diags *diags)
{
    anekit_trainer *t = context;
    return outcome(t, !t->has_lost_peer && t->peers.maximum(t->peers.context, values, count),
                   diags);
}

anekit_status ak_peers_init(anekit_trainer *trainer, anekit_diags *diags)
{
    anekit_train_peers *peers = &trainer->peers;
    AK_TRY(ak_options_read(peers, sizeof *peers, trainer->options.peers, diags));
    trainer->options.peers = NULL;
    peers->count = AK_MAX(peers->count, 1);
    if (peers->rank >= peers->count || peers->count > MOST_RANKS)
        return ak_fail_argument(diags, "there is no rank %zu of %zu", peers->rank, peers->count);
    if (peers->count > 1 && !(peers->start_sum && peers->finish_sums && peers->maximum))
        return ak_fail_argument(diags, "the peers need start_sum, finish_sums and maximum");
    trainer->engine_peers = (ak_engine_peers){trainer, start_sum, finish_sums, maximum};
    trainer->exchange = AK_NEW(&trainer->arena, float, peers->count *AK_EXCHANGED_FLOATS);
    return trainer->exchange ? ANEKIT_OK : ak_fail_memory(diags);
}

/* Each rank fills only its own slots, so the sum of floats rounds nothing. */
anekit_status ak_peers_sum(anekit_trainer *trainer, double values[AK_EXCHANGED_VALUES],
                           anekit_diags *diags)
{
    if (trainer->peers.count == 1)
        return ANEKIT_OK;
    size_t count = trainer->peers.count * AK_EXCHANGED_FLOATS;
    float *slots = trainer->exchange, *own = slots + trainer->peers.rank * AK_EXCHANGED_FLOATS;
    memset(slots, 0, count * sizeof *slots);
    for (size_t i = 0; i < AK_EXCHANGED_VALUES; i++) {
        own[i] = (float)values[i];
        own[i + AK_EXCHANGED_VALUES] = (float)(values[i] - own[i]);
        values[i] = 0;
    }
    AK_TRY(start_sum(trainer, slots, count, diags));
    AK_TRY(finish_sums(trainer, diags));
    for (size_t i = 0; i < count; i++)
        values[i % AK_EXCHANGED_VALUES] += slots[i];
    return ANEKIT_OK;
}

anekit_status ak_peers_agree(anekit_trainer *trainer, anekit_diags *diags)
{
    if (trainer->peers.count == 1)
        return ANEKIT_OK;
    json_t *identity = ak_identity_create(trainer);
    char *text = identity ? ak_json_write(identity, 0) : NULL;
    json_decref(identity);
    if (!text)
        return ak_fail_memory(diags);
    const anekit_train_info *info = &trainer->info;
    uint64_t rest[] = {info->step,
                       info->steps,
                       info->batch,
                       trainer->options.eval_every,
                       trainer->held_out.checksum,
                       info->eval_sequences};
    uint64_t sum = ak_checksum_add(AK_CHECKSUM_START, text, strlen(text));
    sum = ak_checksum_add(sum, rest, sizeof rest);
    free(text);
    /* The largest and the smallest of each 16 bits. */
    float bounds[8];
    for (size_t i = 0; i < 4; i++) {
        bounds[i] = (float)(sum >> 16 * i & 0xffff);
        bounds[i + 4] = -bounds[i];
    }
    AK_TRY(maximum(trainer, bounds, AK_COUNT(bounds), diags));
    for (size_t i = 0; i < 4; i++)
        if (bounds[i] != -bounds[i + 4])
            return ak_fail(diags, ANEKIT_ERROR_INVALID, "peers-differ", NULL,
                           "the ranks differ in their model, data, options or checkpoint; each "
                           "needs the same files, and to resume, the same output folder");
    return ANEKIT_OK;
}
