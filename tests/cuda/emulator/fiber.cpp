/* ucontext starts a fiber. The compiler's own jumps do the switching, since swapcontext makes a system call. */
#include "fiber.h"

#include <cstdio>
#include <cstdlib>
#include <sys/mman.h>
#include <ucontext.h>

extern "C" __attribute__((weak)) void __asan_unpoison_memory_region(const volatile void *memory, size_t bytes);

namespace emulator {

/* Staggering keeps the stacks' tops out of each other's cache sets. */
constexpr size_t stack_bytes = 128 << 10, guard_bytes = 64 << 10, stagger_bytes = 320, staggers = 61;

void fiber_reset(fiber &f, void (*entry)(void)) {
    if (!f.stack) {
        void *space = mmap(nullptr, guard_bytes + stack_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        f.stack = (char *)space + guard_bytes;
        if (space == MAP_FAILED || mprotect(f.stack, stack_bytes, PROT_READ | PROT_WRITE) != 0) {
            perror("cuda emulator: cannot make a stack");
            abort();
        }
    } else if (__asan_unpoison_memory_region) {
        __asan_unpoison_memory_region(f.stack, stack_bytes);
    }
    f.entry = entry;
}

__attribute__((noinline)) static void start(fiber &f) {
    static ucontext_t context;
    static size_t started;
    getcontext(&context);
    context.uc_stack = {f.stack, 0, stack_bytes - started++ % staggers * stagger_bytes};
    makecontext(&context, f.entry, 0);
    f.entry = nullptr;
    setcontext(&context);
}

__attribute__((noinline)) static void jump(fiber &to) {
    if (to.entry) start(to);
    __builtin_longjmp(to.resume_point, 1);
}

void fiber_switch(fiber &from, fiber &to) {
    if (!__builtin_setjmp(from.resume_point)) jump(to);
}

} // namespace emulator
