#include <tvm/runtime/c_backend_api.h>

/* Not in the header, since some firmware defines them to return int. */
tvm_crt_error_t TVMPlatformMemoryAllocate(size_t nbytes, DLDevice device, void **block);
tvm_crt_error_t TVMPlatformMemoryFree(void *block, DLDevice device);

void *TVMBackendAllocWorkspace(int device_type, int device_id, uint64_t nbytes, int type_code, int bits) {
    void *block = 0;
    (void)type_code, (void)bits;
    return TVMPlatformMemoryAllocate((size_t)nbytes, (DLDevice){device_type, device_id}, &block) ? 0 : block;
}

int TVMBackendFreeWorkspace(int device_type, int device_id, void *block) {
    return (int)TVMPlatformMemoryFree(block, (DLDevice){device_type, device_id});
}
