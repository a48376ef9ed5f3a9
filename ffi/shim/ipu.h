/* The C face of Graphcore's PopEF and Model Runtime libraries.
 * A function that takes an ipu_error returns false, and fills it, when it fails. None throws. */
#ifndef ACCELRIG_IPU_H
#define ACCELRIG_IPU_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ipu_model ipu_model;
typedef struct ipu_session ipu_session;
typedef struct ipu_feeds ipu_feeds;

typedef struct ipu_error {
    char text[1024];
} ipu_error;

/* An anchor, or a feed blob. Its pointers live as long as the handle that gave it. */
typedef struct ipu_tensor {
    const char *name;
    /* ONNX's number for the element type; 0 for a type that has none here. */
    int32_t type;
    const int64_t *shape;
    size_t rank;
    /* How many tensors a feed blob holds. */
    uint64_t count;
    bool is_per_replica;
} ipu_tensor;

/* The user anchors, in the order that ipu_submit takes their buffers. */
typedef struct ipu_signature {
    const ipu_tensor *inputs;
    size_t input_count;
    const ipu_tensor *outputs;
    size_t output_count;
    uint32_t replicas;
    uint32_t device_iterations;
} ipu_signature;

typedef struct ipu_options {
    /* Negative for any free device. */
    int64_t device_id;
    uint64_t wait_seconds;
    /* The most requests that are submitted and not yet collected. */
    size_t inflight;
    bool use_queues;
    /* Read on the SDK's threads, as each output arrives. */
    uint64_t (*clock)(void);
} ipu_options;

/* Where ipu_feeds_write gets its data and puts the file. Each function returns false or -1 on failure. */
typedef struct ipu_feed_io {
    void *context;
    bool (*read)(void *context, size_t feed, uint64_t offset, uint8_t *into, size_t bytes);
    bool (*write)(void *context, const uint8_t *data, size_t bytes);
    /* `origin` is 0, 1 or 2 for the start, the present position or the end. */
    int64_t (*seek)(void *context, int64_t offset, int32_t origin);
} ipu_feed_io;

bool ipu_model_open(const char *const *paths, size_t count, ipu_model **model, ipu_signature *signature,
                    ipu_error *error);
void ipu_model_close(ipu_model *model);

/* Waits for a device. The session does not need `model` afterwards. */
bool ipu_session_open(const ipu_model *model, const ipu_options *options, ipu_session **session,
                      ipu_error *error);
/* Runs the load programs, then keeps the main programs running on a thread of its own. */
bool ipu_session_start(ipu_session *session, ipu_error *error);
/* Hands over one buffer an anchor. They stay in use until ipu_collect succeeds for this request or, after
 * a failure of either function, until the session is closed. One caller at a time. */
bool ipu_submit(ipu_session *session, const void *const *inputs, void *const *outputs, ipu_error *error);
/* Waits for the oldest request. A failure is final for the session. One caller at a time. */
bool ipu_collect(ipu_session *session, uint64_t timeout_ns, uint64_t *finished_at, ipu_error *error);
/* Does not return if the device cannot be stopped. */
void ipu_session_close(ipu_session *session);

/* Fails if the shim was built without the feed calls. */
bool ipu_feeds_available(ipu_error *error);
bool ipu_feeds_open(const char *path, ipu_feeds **feeds, const ipu_tensor **list, size_t *count,
                    ipu_error *error);
/* Reads the next bytes of one feed. */
bool ipu_feeds_read(ipu_feeds *feeds, size_t feed, uint8_t *into, size_t bytes, ipu_error *error);
void ipu_feeds_close(ipu_feeds *feeds);
bool ipu_feeds_write(const ipu_tensor *list, size_t count, const ipu_feed_io *io, ipu_error *error);

#ifdef __cplusplus
}
#endif
#endif
