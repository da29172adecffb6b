/* A program on its way to the engine, and the three routes there. */
#ifndef AK_BACKEND_ANE_MODEL_H
#define AK_BACKEND_ANE_MODEL_H

#include "backend/ane/source.h"
#include "backend/ane/surface.h"
#include "chip/chip.h"

/* The engine's pool is shared by the whole machine, and as few as 112 have been reported. */
#define AK_ANE_LOAD_LIMIT 80

typedef struct ak_ane_model ak_ane_model;

/* The caller provides the pool. */
typedef struct ak_ane_route {
    /* Writes the files and creates the handle. It alone reads the weights. */
    anekit_status (*prepare)(ak_ane_model *model, anekit_diags *diags);
    /* Whether the system has it compiled already, and how to make it forget. Both may be NULL. */
    bool (*is_compiled)(ak_ane_model *model);
    void (*purge)(ak_ane_model *model);
    anekit_status (*compile)(ak_ane_model *model, anekit_diags *diags);
    /* May be tried again after a failure, which sets *is_transient if it says so. */
    anekit_status (*load)(ak_ane_model *model, bool *is_transient, anekit_diags *diags);
    anekit_status (*read_ports)(ak_ane_model *model, ak_ane_slot *slots, anekit_diags *diags);
    /* Undoes as much of the above as was done. */
    anekit_status (*close)(ak_ane_model *model, anekit_diags *diags);

    /* A route either sends an _ANERequest or executes by itself. */
    anekit_status (*send)(ak_ane_model *model, _ANERequest *request, anekit_diags *diags);
    anekit_status (*execute)(ak_ane_model *model, ak_surface *const *surfaces, anekit_diags *diags);
} ak_ane_route;

extern const ak_ane_route ak_ane_client_route, ak_ane_memory_route, ak_ane_e5rt_route;

struct ak_ane_model {
    ak_route route_id;
    const ak_ane_route *route;
    ak_cache cache;
    ak_ane_source source;
    const char *kept_bundles; /* an absolute folder for the e5rt route's bundle, or NULL */

    /* From the latest load. The layouts never change; the symbols may. */
    ak_ane_slot *slots;
    int64_t procedure;
    uint64_t load_count;

    /* The route's, from `prepare` to `close`. */
    void *handle;
    _ANEClient *client;
    NSDictionary *no_options;
    ak_cache_entry entry;  /* its path is the folder with the files, in the cache or not */
    ak_cache_entry record; /* the memory route's place in the cache */
    int folder_lock;       /* the memory route's, while it needs its files */
    bool has_folder_lock;
    bool is_loaded;

    /* residency.c's, under its lock. */
    enum {
        AK_MODEL_AWAY,
        AK_MODEL_MOVING,
        AK_MODEL_RESIDENT
    } state;
    size_t references, users;
    uint64_t last_use;
    bool is_suspect;
};

/* How a caller waits for a compile or a load. */
typedef struct ak_ane_wait {
    const anekit_compile_options *options; /* its progress callback and timeout; may be NULL */
    /* For a trial: the work is done on this thread, without a deadline, the program is compiled
     * afresh, and this hears of each step before it begins. */
    void (*on_step)(void *context, const char *step, bool previous_failed);
    void *context;
} ak_ane_wait;

/* Prints the function, and does not yet touch the engine. */
anekit_status ak_ane_model_create(const ak_func *func, ak_route route, ak_mil_header header,
                                  const ak_cache *cache, ak_ane_model **out, anekit_diags *diags);
/* Unloads it, and says how that went. Accepts NULL. */
anekit_status ak_ane_model_destroy(ak_ane_model *model, anekit_diags *diags);

/* Each makes the daemon drop what one route compiled from a cache entry. They need a pool. */
void ak_ane_client_purge(const char *path, const char *key);
void ak_ane_memory_purge(const char *path);
/* Finds or writes the model's cache entry, and holds it. */
anekit_status ak_ane_model_acquire(ak_ane_model *model, ak_cache_entry *out, anekit_diags *diags);

/* For a route's `close`: clears the route's fields. */
void ak_ane_model_forget(ak_ane_model *model);

/* Between these the model is loaded and cannot be evicted. Entering compiles and loads it if need
 * be; `wait` may be NULL. After a failed evaluation it is reloaded, in case the daemon lost it. */
anekit_status ak_ane_model_enter(ak_ane_model *model, const ak_ane_wait *wait, anekit_diags *diags);
void ak_ane_model_leave(ak_ane_model *model, bool has_failed);

#endif
