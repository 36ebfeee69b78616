/* What firmware and accelerators' kernels take from TVM's headers. The generated code needs none of it. */
#ifndef RELAY_CRT_H
#define RELAY_CRT_H
#include <stddef.h>
#include <stdint.h>
#ifndef TVM_DLL
#define TVM_DLL
#endif
#ifdef __cplusplus
extern "C" {
#endif

enum { kDLCPU = 1 };
typedef struct { int32_t device_type, device_id; } DLDevice;
typedef void *TVMFunctionHandle;
typedef enum {
    kTvmErrorNoError = 0,
    kTvmErrorPlatformCheckFailure = 0x500, kTvmErrorPlatformMemoryManagerInitialized, kTvmErrorPlatformShutdown,
    kTvmErrorPlatformNoMemory, kTvmErrorPlatformTimerBadState, kTvmErrorPlatformStackAllocBadFree,
    kTvmErrorFunctionCallNotImplemented = 0x802
} tvm_crt_error_t;

/* They call the firmware's TVMPlatformMemoryAllocate and TVMPlatformMemoryFree. */
void *TVMBackendAllocWorkspace(int device_type, int device_id, uint64_t nbytes, int type_code, int bits);
int TVMBackendFreeWorkspace(int device_type, int device_id, void *block);

/* Blocks are freed in the reverse of the order in which they were allocated. */
typedef struct { uint8_t *next_alloc, *workspace; size_t workspace_size; } tvm_workspace_t;
tvm_crt_error_t StackMemoryManager_Init(tvm_workspace_t *stack, uint8_t *memory, size_t nbytes);
tvm_crt_error_t StackMemoryManager_Allocate(tvm_workspace_t *stack, int32_t nbytes, void **block);
tvm_crt_error_t StackMemoryManager_Free(tvm_workspace_t *stack, void *block);

#ifdef __cplusplus
}
#endif
#endif
