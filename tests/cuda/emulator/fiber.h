/* Threads of control that take turns on one real thread. */
#pragma once

namespace emulator {

struct fiber {
    void *resume_point[5];
    char *stack;         /* made on first use, and kept */
    void (*entry)(void); /* set while it has yet to start. It never returns */
};

/* Forgets whatever `f` was doing. */
void fiber_reset(fiber &f, void (*entry)(void));

/* Returns when something switches back to `from`. A zeroed fiber may stand for the real thread. */
void fiber_switch(fiber &from, fiber &to);

} // namespace emulator
