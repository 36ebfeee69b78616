#include <tvm/runtime/crt/stack_allocator.h>

tvm_crt_error_t StackMemoryManager_Init(tvm_workspace_t *stack, uint8_t *memory, size_t nbytes) {
    *stack = (tvm_workspace_t){memory, memory, nbytes};
    return kTvmErrorNoError;
}

tvm_crt_error_t StackMemoryManager_Allocate(tvm_workspace_t *stack, int32_t nbytes, void **block) {
    const size_t gap = -(uintptr_t)stack->next_alloc % 16, used = (size_t)(stack->next_alloc - stack->workspace);
    if (nbytes < 0 || gap + (size_t)nbytes > stack->workspace_size - used) return kTvmErrorPlatformNoMemory;
    *block = stack->next_alloc + gap;
    stack->next_alloc += gap + (size_t)nbytes;
    return kTvmErrorNoError;
}

tvm_crt_error_t StackMemoryManager_Free(tvm_workspace_t *stack, void *block) {
    stack->next_alloc = (uint8_t *)block;
    return kTvmErrorNoError;
}
