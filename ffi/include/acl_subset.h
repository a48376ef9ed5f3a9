/* The part of AscendCL that accelrig calls. Enumerations list only the values in use. */
#ifndef ACCELRIG_ACL_SUBSET_H
#define ACCELRIG_ACL_SUBSET_H

#include <stddef.h>
#include <stdint.h>

#define ACL_MAX_DIM_CNT 128
#define ACL_EVENT_TIME_LINE 8
#define ACL_STOP_ON_FAILURE 1

typedef int aclError;
typedef void *aclrtContext;
typedef void *aclrtStream;
typedef void *aclrtEvent;
typedef void (*aclrtCallback)(void *user);
typedef struct aclDataBuffer aclDataBuffer;
typedef struct aclTensorDesc aclTensorDesc;
typedef struct aclmdlDataset aclmdlDataset;
typedef struct aclmdlDesc aclmdlDesc;

typedef enum {
    ACL_DT_UNDEFINED = -1,
    ACL_FLOAT = 0,
    ACL_FLOAT16 = 1,
    ACL_INT8 = 2,
    ACL_INT32 = 3,
    ACL_UINT8 = 4,
    ACL_INT16 = 6,
    ACL_UINT16 = 7,
    ACL_UINT32 = 8,
    ACL_INT64 = 9,
    ACL_UINT64 = 10,
    ACL_DOUBLE = 11,
    ACL_BOOL = 12,
    ACL_BF16 = 27
} aclDataType;
typedef enum { ACL_FORMAT_UNDEFINED = -1, ACL_FORMAT_ND = 2 } aclFormat;
typedef enum { ACL_MEMCPY_HOST_TO_DEVICE = 1, ACL_MEMCPY_DEVICE_TO_HOST = 2 } aclrtMemcpyKind;
typedef enum { ACL_MEM_MALLOC_HUGE_FIRST = 0 } aclrtMemMallocPolicy;
typedef enum { ACL_CALLBACK_NO_BLOCK = 0 } aclrtCallbackBlockType;

typedef struct aclmdlIODims {
    char name[128];
    size_t dimCount;
    int64_t dims[ACL_MAX_DIM_CNT];
} aclmdlIODims;

typedef struct aclmdlBatch {
    size_t batchCount;
    uint64_t batch[128];
} aclmdlBatch;

typedef struct aclmdlHW {
    size_t hwCount;
    uint64_t hw[128][2];
} aclmdlHW;

/* The process and its devices */
aclError aclInit(const char *config);
aclError aclFinalize(void);
const char *aclGetRecentErrMsg(void);
const char *aclrtGetSocName(void);
aclError aclrtGetVersion(int32_t *major, int32_t *minor, int32_t *patch);
aclError aclrtGetDeviceCount(uint32_t *count);
aclError aclrtSetDevice(int32_t device);
aclError aclrtResetDevice(int32_t device);
aclError aclrtCreateContext(aclrtContext *context, int32_t device);
aclError aclrtSetCurrentContext(aclrtContext context);
aclError aclrtDestroyContext(aclrtContext context);

/* Streams, events and callbacks */
aclError aclrtCreateStream(aclrtStream *stream);
aclError aclrtSetStreamFailureMode(aclrtStream stream, uint64_t mode);
aclError aclrtSynchronizeStreamWithTimeout(aclrtStream stream, int32_t ms);
aclError aclrtDestroyStream(aclrtStream stream);
aclError aclrtDestroyStreamForce(aclrtStream stream);
aclError aclrtCreateEventExWithFlag(aclrtEvent *event, uint32_t flag);
aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream);
aclError aclrtSynchronizeEventWithTimeout(aclrtEvent event, int32_t ms);
aclError aclrtEventElapsedTime(float *ms, aclrtEvent start, aclrtEvent end);
aclError aclrtDestroyEvent(aclrtEvent event);
aclError aclrtSubscribeReport(uint64_t thread, aclrtStream stream);
aclError aclrtUnSubscribeReport(uint64_t thread, aclrtStream stream);
aclError aclrtProcessReport(int32_t ms);
aclError aclrtLaunchCallback(aclrtCallback callback, void *user, aclrtCallbackBlockType block, aclrtStream stream);

/* Memory */
aclError aclrtMalloc(void **address, size_t size, aclrtMemMallocPolicy policy);
aclError aclrtMallocHost(void **address, size_t size);
aclError aclrtFree(void *address);
aclError aclrtFreeHost(void *address);
aclError aclrtMemcpy(void *to, size_t room, const void *from, size_t size, aclrtMemcpyKind kind);
aclError aclrtMemcpyAsync(void *to, size_t room, const void *from, size_t size, aclrtMemcpyKind kind, aclrtStream stream);

/* Models */
aclError aclmdlLoadFromFile(const char *path, uint32_t *model);
aclError aclmdlUnload(uint32_t model);
aclmdlDesc *aclmdlCreateDesc(void);
aclError aclmdlGetDesc(aclmdlDesc *desc, uint32_t model);
aclError aclmdlDestroyDesc(aclmdlDesc *desc);
size_t aclmdlGetNumInputs(aclmdlDesc *desc);
size_t aclmdlGetNumOutputs(aclmdlDesc *desc);
size_t aclmdlGetInputSizeByIndex(aclmdlDesc *desc, size_t index);
size_t aclmdlGetOutputSizeByIndex(aclmdlDesc *desc, size_t index);
const char *aclmdlGetInputNameByIndex(const aclmdlDesc *desc, size_t index);
const char *aclmdlGetOutputNameByIndex(const aclmdlDesc *desc, size_t index);
aclDataType aclmdlGetInputDataType(const aclmdlDesc *desc, size_t index);
aclDataType aclmdlGetOutputDataType(const aclmdlDesc *desc, size_t index);
aclError aclmdlGetInputDimsV2(const aclmdlDesc *desc, size_t index, aclmdlIODims *dims);
aclError aclmdlGetOutputDims(const aclmdlDesc *desc, size_t index, aclmdlIODims *dims);

/* Execution */
aclmdlDataset *aclmdlCreateDataset(void);
aclError aclmdlAddDatasetBuffer(aclmdlDataset *dataset, aclDataBuffer *buffer);
aclError aclmdlDestroyDataset(const aclmdlDataset *dataset);
aclDataBuffer *aclCreateDataBuffer(void *address, size_t size);
aclError aclDestroyDataBuffer(const aclDataBuffer *buffer);
aclError aclmdlExecuteAsync(uint32_t model, const aclmdlDataset *inputs, aclmdlDataset *outputs, aclrtStream stream);

/* Gears */
aclError aclmdlGetDynamicBatch(const aclmdlDesc *desc, aclmdlBatch *gears);
aclError aclmdlGetDynamicHW(const aclmdlDesc *desc, size_t index, aclmdlHW *gears);
aclError aclmdlGetInputDynamicGearCount(const aclmdlDesc *desc, size_t index, size_t *count);
aclError aclmdlGetInputDynamicDims(const aclmdlDesc *desc, size_t index, aclmdlIODims *gears, size_t count);
aclError aclmdlSetDynamicBatchSize(uint32_t model, aclmdlDataset *inputs, size_t index, uint64_t batch);
aclError aclmdlSetDynamicHWSize(uint32_t model, aclmdlDataset *inputs, size_t index, uint64_t height, uint64_t width);
aclError aclmdlSetInputDynamicDims(uint32_t model, aclmdlDataset *inputs, size_t index, const aclmdlIODims *dims);
aclError aclmdlGetCurOutputDims(const aclmdlDesc *desc, size_t index, aclmdlIODims *dims);

/* Ranges */
aclTensorDesc *aclCreateTensorDesc(aclDataType type, int rank, const int64_t *dims, aclFormat format);
void aclDestroyTensorDesc(const aclTensorDesc *tensor);
aclError aclmdlSetDatasetTensorDesc(aclmdlDataset *dataset, aclTensorDesc *tensor, size_t index);
aclTensorDesc *aclmdlGetDatasetTensorDesc(const aclmdlDataset *dataset, size_t index);
size_t aclGetTensorDescNumDims(const aclTensorDesc *tensor);
aclError aclGetTensorDescDimV2(const aclTensorDesc *tensor, size_t axis, int64_t *size);

/* Dumps */
aclError aclmdlInitDump(void);
aclError aclmdlSetDump(const char *config);
aclError aclmdlFinalizeDump(void);

#endif
