/* The part of the CUDA driver API that Brim uses, declared here so that building needs no toolkit.
 * The loader and the simulator each fill one cuda_driver from the same list. */
#ifndef BRIM_DEVICE_API_CUDA_H
#define BRIM_DEVICE_API_CUDA_H

#include <stdalign.h>
#include <stddef.h>
#include <stdint.h>

typedef int CUresult;
typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
typedef unsigned long long CUmemGenericAllocationHandle;
typedef struct CUctx_st *CUcontext;
typedef struct CUgreenCtx_st *CUgreenCtx;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;
typedef struct CUmod_st *CUmodule;
typedef struct CUfunc_st *CUfunction;
typedef struct CUgraph_st *CUgraph;
typedef struct CUgraphExec_st *CUgraphExec;
typedef struct CUgraphNode_st *CUgraphNode;
typedef struct CUuserObject_st *CUuserObject;
typedef void (*CUhostFn)(void *data);

enum {
    CUDA_SUCCESS = 0,
    CUDA_ERROR_INVALID_VALUE = 1,
    CUDA_ERROR_OUT_OF_MEMORY = 2,
    CUDA_ERROR_NOT_INITIALIZED = 3,
    CUDA_ERROR_DEINITIALIZED = 4,
    CUDA_ERROR_STUB_LIBRARY = 34,
    CUDA_ERROR_DEVICE_UNAVAILABLE = 46,
    CUDA_ERROR_NO_DEVICE = 100,
    CUDA_ERROR_INVALID_DEVICE = 101,
    CUDA_ERROR_INVALID_IMAGE = 200,
    CUDA_ERROR_INVALID_CONTEXT = 201,
    CUDA_ERROR_NO_BINARY_FOR_GPU = 209,
    CUDA_ERROR_INVALID_HANDLE = 400,
    CUDA_ERROR_NOT_FOUND = 500,
    CUDA_ERROR_NOT_READY = 600,
    CUDA_ERROR_ILLEGAL_ADDRESS = 700,
    CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES = 701,
    CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED = 704,
    CUDA_ERROR_MISALIGNED_ADDRESS = 716,
    CUDA_ERROR_LAUNCH_FAILED = 719,
    CUDA_ERROR_NOT_SUPPORTED = 801,
    CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED = 900,
    CUDA_ERROR_STREAM_CAPTURE_INVALIDATED = 901,
    CUDA_ERROR_STREAM_CAPTURE_IMPLICIT = 906,
    CUDA_ERROR_CAPTURED_EVENT = 907,
};

enum {
    CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 1,
    CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X = 2, /* y and z follow */
    CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X = 5,  /* y and z follow */
    CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
    CU_DEVICE_ATTRIBUTE_CLOCK_RATE = 13,
    CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE = 36,
    CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH = 37,
    CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE = 38,
    CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR = 39,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
    CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR = 81,
    CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO = 87,
    CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97,
    CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED = 102,
};

enum {
    CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 0,
    CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES = 1,
    CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8,
};

enum {
    CU_POINTER_ATTRIBUTE_MEMORY_TYPE = 2,
    CU_POINTER_ATTRIBUTE_IS_MANAGED = 8,
    CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9,
    CU_POINTER_ATTRIBUTE_RANGE_START_ADDR = 11,
    CU_POINTER_ATTRIBUTE_RANGE_SIZE = 12,
    CU_MEMORYTYPE_HOST = 1,
    CU_MEMORYTYPE_DEVICE = 2,
    CU_MEMHOSTALLOC_PORTABLE = 1,
    CU_STREAM_NON_BLOCKING = 1,
    CU_EVENT_DISABLE_TIMING = 2,
    CU_STREAM_CAPTURE_STATUS_NONE = 0,
    CU_STREAM_CAPTURE_STATUS_ACTIVE = 1,
    CU_STREAM_CAPTURE_STATUS_INVALIDATED = 2,
    CU_STREAM_CAPTURE_MODE_GLOBAL = 0,
    CU_STREAM_CAPTURE_MODE_THREAD_LOCAL = 1,
    CU_STREAM_CAPTURE_MODE_RELAXED = 2,
    CU_USER_OBJECT_NO_DESTRUCTOR_SYNC = 1,
    CU_GRAPH_USER_OBJECT_MOVE = 1,
    CU_MEM_ALLOCATION_TYPE_PINNED = 1,
    CU_MEM_LOCATION_TYPE_DEVICE = 1,
    CU_MEM_ACCESS_FLAGS_PROT_READWRITE = 3,
    CU_MEM_ALLOC_GRANULARITY_MINIMUM = 0,
};

enum {
    CU_TENSOR_MAP_DATA_TYPE_UINT16 = 1,
    CU_TENSOR_MAP_DATA_TYPE_TFLOAT32 = 11,
    CU_TENSOR_MAP_INTERLEAVE_NONE = 0,
    CU_TENSOR_MAP_SWIZZLE_32B = 1, /* 64B and 128B follow */
    CU_TENSOR_MAP_L2_PROMOTION_NONE = 0,
    CU_TENSOR_MAP_L2_PROMOTION_L2_256B = 3,
    CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE = 0,
};

#define CU_STREAM_LEGACY ((CUstream)1)
#define CU_STREAM_PER_THREAD ((CUstream)2)

typedef struct CUtensorMap {
    alignas(64) uint64_t opaque[16];
} CUtensorMap;

typedef struct CUmemLocation {
    int type;
    int id;
} CUmemLocation;

typedef struct CUmemAllocationProp {
    int type;
    int requestedHandleTypes;
    CUmemLocation location;
    void *win32HandleMetaData;
    unsigned char allocFlags[8];
} CUmemAllocationProp;

typedef struct CUmemAccessDesc {
    CUmemLocation location;
    int flags;
} CUmemAccessDesc;

typedef struct CUDA_MEMCPY2D {
    size_t srcXInBytes, srcY;
    int srcMemoryType;
    const void *srcHost;
    CUdeviceptr srcDevice;
    void *srcArray;
    size_t srcPitch;
    size_t dstXInBytes, dstY;
    int dstMemoryType;
    void *dstHost;
    CUdeviceptr dstDevice;
    void *dstArray;
    size_t dstPitch;
    size_t WidthInBytes, Height;
} CUDA_MEMCPY2D;

/* X(field, exported symbol, parameters). All return CUresult, and exist from CUDA 12.0 on. */
// clang-format off
#define CUDA_DRIVER_FUNCTIONS(X) \
    X(cuInit, cuInit, (unsigned flags)) \
    X(cuDriverGetVersion, cuDriverGetVersion, (int *version)) \
    X(cuGetErrorName, cuGetErrorName, (CUresult error, const char **name)) \
    X(cuGetErrorString, cuGetErrorString, (CUresult error, const char **string)) \
    X(cuDeviceGetCount, cuDeviceGetCount, (int *count)) \
    X(cuDeviceGet, cuDeviceGet, (CUdevice *device, int ordinal)) \
    X(cuDeviceGetName, cuDeviceGetName, (char *name, int capacity, CUdevice device)) \
    X(cuDeviceGetAttribute, cuDeviceGetAttribute, (int *value, int attribute, CUdevice device)) \
    X(cuDeviceTotalMem, cuDeviceTotalMem_v2, (size_t *bytes, CUdevice device)) \
    X(cuDevicePrimaryCtxRetain, cuDevicePrimaryCtxRetain, (CUcontext *context, CUdevice device)) \
    X(cuDevicePrimaryCtxRelease, cuDevicePrimaryCtxRelease_v2, (CUdevice device)) \
    X(cuDevicePrimaryCtxGetState, cuDevicePrimaryCtxGetState, \
      (CUdevice device, unsigned *flags, int *active)) \
    X(cuCtxGetCurrent, cuCtxGetCurrent, (CUcontext *context)) \
    X(cuCtxGetDevice, cuCtxGetDevice, (CUdevice *device)) \
    X(cuCtxSetCurrent, cuCtxSetCurrent, (CUcontext context)) \
    X(cuCtxSynchronize, cuCtxSynchronize, (void)) \
    X(cuPointerGetAttributes, cuPointerGetAttributes, \
      (unsigned count, int *attributes, void **values, CUdeviceptr pointer)) \
    X(cuMemGetInfo, cuMemGetInfo_v2, (size_t *free_bytes, size_t *total_bytes)) \
    X(cuMemAlloc, cuMemAlloc_v2, (CUdeviceptr *pointer, size_t bytes)) \
    X(cuMemFree, cuMemFree_v2, (CUdeviceptr pointer)) \
    X(cuMemHostAlloc, cuMemHostAlloc, (void **pointer, size_t bytes, unsigned flags)) \
    X(cuMemFreeHost, cuMemFreeHost, (void *pointer)) \
    X(cuMemGetAllocationGranularity, cuMemGetAllocationGranularity, \
      (size_t *granularity, const CUmemAllocationProp *properties, int option)) \
    X(cuMemAddressReserve, cuMemAddressReserve, \
      (CUdeviceptr *pointer, size_t bytes, size_t alignment, CUdeviceptr wanted, \
       unsigned long long flags)) \
    X(cuMemAddressFree, cuMemAddressFree, (CUdeviceptr pointer, size_t bytes)) \
    X(cuMemCreate, cuMemCreate, \
      (CUmemGenericAllocationHandle *handle, size_t bytes, const CUmemAllocationProp *properties, \
       unsigned long long flags)) \
    X(cuMemRelease, cuMemRelease, (CUmemGenericAllocationHandle handle)) \
    X(cuMemMap, cuMemMap, \
      (CUdeviceptr pointer, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle, \
       unsigned long long flags)) \
    X(cuMemUnmap, cuMemUnmap, (CUdeviceptr pointer, size_t bytes)) \
    X(cuMemSetAccess, cuMemSetAccess, \
      (CUdeviceptr pointer, size_t bytes, const CUmemAccessDesc *access, size_t count)) \
    X(cuMemcpyAsync, cuMemcpyAsync, \
      (CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)) \
    X(cuMemcpy2DAsync, cuMemcpy2DAsync_v2, (const CUDA_MEMCPY2D *copy, CUstream stream)) \
    X(cuMemcpyPeerAsync, cuMemcpyPeerAsync, \
      (CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context, \
       size_t bytes, CUstream stream)) \
    X(cuMemsetD8Async, cuMemsetD8Async, \
      (CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream)) \
    X(cuStreamCreate, cuStreamCreate, (CUstream *stream, unsigned flags)) \
    X(cuStreamDestroy, cuStreamDestroy_v2, (CUstream stream)) \
    X(cuStreamGetId, cuStreamGetId, (CUstream stream, unsigned long long *id)) \
    X(cuStreamGetCtx, cuStreamGetCtx, (CUstream stream, CUcontext *context)) \
    X(cuStreamQuery, cuStreamQuery, (CUstream stream)) \
    X(cuStreamSynchronize, cuStreamSynchronize, (CUstream stream)) \
    X(cuStreamWaitEvent, cuStreamWaitEvent, (CUstream stream, CUevent event, unsigned flags)) \
    X(cuLaunchHostFunc, cuLaunchHostFunc, (CUstream stream, CUhostFn function, void *data)) \
    X(cuEventCreate, cuEventCreate, (CUevent *event, unsigned flags)) \
    X(cuEventDestroy, cuEventDestroy_v2, (CUevent event)) \
    X(cuEventRecord, cuEventRecord, (CUevent event, CUstream stream)) \
    X(cuEventQuery, cuEventQuery, (CUevent event)) \
    X(cuEventSynchronize, cuEventSynchronize, (CUevent event)) \
    X(cuEventElapsedTime, cuEventElapsedTime, (float *milliseconds, CUevent start, CUevent end)) \
    X(cuStreamBeginCapture, cuStreamBeginCapture_v2, (CUstream stream, int mode)) \
    X(cuStreamEndCapture, cuStreamEndCapture, (CUstream stream, CUgraph *graph)) \
    X(cuStreamIsCapturing, cuStreamIsCapturing, (CUstream stream, int *status)) \
    X(cuStreamGetCaptureInfo, cuStreamGetCaptureInfo_v2, \
      (CUstream stream, int *status, unsigned long long *id, CUgraph *graph, \
       const CUgraphNode **dependencies, size_t *dependency_count)) \
    X(cuThreadExchangeStreamCaptureMode, cuThreadExchangeStreamCaptureMode, (int *mode)) \
    X(cuGraphInstantiate, cuGraphInstantiateWithFlags, \
      (CUgraphExec *executable, CUgraph graph, unsigned long long flags)) \
    X(cuGraphLaunch, cuGraphLaunch, (CUgraphExec executable, CUstream stream)) \
    X(cuGraphExecDestroy, cuGraphExecDestroy, (CUgraphExec executable)) \
    X(cuGraphDestroy, cuGraphDestroy, (CUgraph graph)) \
    X(cuUserObjectCreate, cuUserObjectCreate, \
      (CUuserObject *object, void *data, CUhostFn destroy, unsigned references, unsigned flags)) \
    X(cuUserObjectRelease, cuUserObjectRelease, (CUuserObject object, unsigned count)) \
    X(cuGraphRetainUserObject, cuGraphRetainUserObject, \
      (CUgraph graph, CUuserObject object, unsigned count, unsigned flags)) \
    X(cuModuleLoadData, cuModuleLoadData, (CUmodule *module, const void *image)) \
    X(cuModuleUnload, cuModuleUnload, (CUmodule module)) \
    X(cuModuleGetFunction, cuModuleGetFunction, \
      (CUfunction *function, CUmodule module, const char *name)) \
    X(cuFuncGetAttribute, cuFuncGetAttribute, (int *value, int attribute, CUfunction function)) \
    X(cuFuncSetAttribute, cuFuncSetAttribute, (CUfunction function, int attribute, int value)) \
    X(cuOccupancyMaxActiveBlocksPerMultiprocessor, cuOccupancyMaxActiveBlocksPerMultiprocessor, \
      (int *blocks, CUfunction function, int threads, size_t shared_bytes)) \
    X(cuTensorMapEncodeTiled, cuTensorMapEncodeTiled, \
      (CUtensorMap *map, int type, uint32_t rank, void *address, const uint64_t *extents, \
       const uint64_t *strides, const uint32_t *box, const uint32_t *steps, int interleave, \
       int swizzle, int l2_promotion, int fill)) \
    X(cuLaunchKernel, cuLaunchKernel, \
      (CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, \
       unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, \
       void **parameters, void **extra))

/* These are NULL in a driver before CUDA 12.5. */
#define CUDA_LATER_FUNCTIONS(X) \
    X(cuStreamGetCtx_v2, cuStreamGetCtx_v2, \
      (CUstream stream, CUcontext *context, CUgreenCtx *green_context))
// clang-format on

// NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator takes none
#define CUDA_DRIVER_FIELD(field, symbol, parameters) CUresult(*field) parameters;

typedef struct cuda_driver {
    CUDA_DRIVER_FUNCTIONS(CUDA_DRIVER_FIELD)
    CUDA_LATER_FUNCTIONS(CUDA_DRIVER_FIELD)
} cuda_driver;

#endif
