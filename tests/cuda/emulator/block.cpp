/* A block's threads, and the functions of device.cuh at which they meet. */
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <random>

#include "backend/cuda/kernels/device.cuh"
#include "fiber.h"
#include "halves.h"
#include "launch.h"
#include "state.h"

dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {
namespace {

constexpr uint32_t most_warps = 32, all_lanes = ~0u;
constexpr uint64_t signal_mark = 0x5167A1ull << 32; /* a copy_signal holds this plus its place in block::copies */

struct thread {
    fiber context;
    dim3 index;
    uint32_t number;
    bool is_sound; /* its fiber is between kernels, or running this one */
    bool ended, awaited;
    site waits_at;
};

struct meeting {
    uint32_t arrived;
    site where;
};

struct warp {
    uint32_t ready; /* a bit for each lane that can run */
    meeting now;
    uint32_t votes, ballot;
    uint64_t offered[32], shuffled[32];
    fragments operands[32];
};

struct copy {
    void *to;
    const void *from;
    uint32_t bytes, by_warp, lanes; /* those that have started it */
    uint32_t landed;
    std::vector<uint32_t> waiting;
};

struct block {
    const launch *of;            /* NULL when idle */
    std::vector<uint32_t> order; /* of the launch's blocks; this one is the last */
    dim3 index;
    uint8_t *shared;
    uint32_t thread_count, ended;
    bool is_early, lanes_rise;
    std::vector<uint32_t> warp_order, held; /* `held` are threads in await_earlier_kernels */
    meeting barrier;
    bool votes, any;
    std::vector<copy> copies;
    warp warps[most_warps];
    thread threads[most_warps * 32];
};

block blocks[2], *current;
thread *self;
fiber host;
bool failed;
std::minstd_rand dice;

void describe(site where, const char *what) {
    fprintf(stderr, "cuda emulator: %s:%d: thread %u of block (%u, %u, %u) %s\n", where.file, where.line, self->number,
            blockIdx.x, blockIdx.y, blockIdx.z, what);
    failed = true;
}

/* Does not come back if the rule is broken. */
void require(bool holds, site where, const char *otherwise) {
    if (holds) return;
    describe(where, otherwise);
    fiber_switch(self->context, host);
}

thread *take_ready(uint32_t w) {
    uint32_t &ready = current->warps[w].ready;
    int lane = current->lanes_rise ? __builtin_ctz(ready) : 31 - __builtin_clz(ready);
    ready &= ~(1u << lane);
    return &current->threads[w * 32 + lane];
}

thread *any_ready() {
    for (uint32_t w : current->warp_order)
        if (current->warps[w].ready) return take_ready(w);
    return nullptr;
}

void enter(fiber &from, thread *next) {
    self = next, threadIdx = next->index;
    fiber_switch(from, next->context);
}

void suspend(site where) {
    self->waits_at = where;
    uint32_t w = self->number / 32;
    thread *next = current->warps[w].ready ? take_ready(w) : any_ready();
    if (!next)
        fiber_switch(self->context, host);
    else if (next != self)
        enter(self->context, next);
}

void wake(std::vector<uint32_t> &threads) {
    for (uint32_t number : threads) current->warps[number / 32].ready |= 1u << number % 32;
    threads.clear();
}

/* True for the last to arrive. */
bool arrive(meeting &m, uint32_t everyone, site where) {
    if (!m.arrived) m.where = where;
    if (m.where.line != where.line || (m.where.file != where.file && strcmp(m.where.file, where.file) != 0)) {
        fprintf(stderr, "cuda emulator: %s:%d: other threads wait here\n", m.where.file, m.where.line);
        require(false, where, "has diverged from them");
    }
    if (++m.arrived < everyone) return false;
    m.arrived = 0;
    return true;
}

/* The last lane to arrive calls `finish`. Then all take their turns again, so that their order stays the block's. */
template <typename F> void meet_warp(warp &w, site where, F finish) {
    if (arrive(w.now, 32, where)) finish(), w.ready = all_lanes;
    suspend(where);
}

warp &own_warp() {
    return current->warps[self->number / 32];
}

void thread_main() {
    for (;;) {
        call_kernel(current->of->kernel, current->of->args.data());
        require(self->awaited, self->waits_at, "ended without calling await_earlier_kernels");
        self->ended = true, current->ended++;
        suspend({});
    }
}

dim3 index_in(dim3 size, uint32_t number) {
    return {number % size.x, number / size.x % size.y, number / size.x / size.y};
}

void shuffle_numbers(std::vector<uint32_t> &numbers, uint32_t count) {
    numbers.resize(count);
    std::iota(numbers.begin(), numbers.end(), 0);
    std::shuffle(numbers.begin(), numbers.end(), dice);
}

void begin_block(block &b) {
    b.index = index_in(b.of->grid, b.order.back());
    b.ended = 0, b.barrier = {}, b.votes = false, b.lanes_rise = dice() % 2;
    b.copies.clear(), b.held.clear();
    shuffle_numbers(b.warp_order, b.thread_count / 32);
    for (uint32_t w : b.warp_order) b.warps[w].ready = all_lanes, b.warps[w].now = {}, b.warps[w].votes = 0;
    for (uint32_t i = 0; i < b.thread_count; i++) {
        thread &t = b.threads[i];
        if (!t.is_sound) fiber_reset(t.context, thread_main);
        t.index = index_in(b.of->block, i), t.number = i;
        t.is_sound = true, t.ended = t.awaited = false, t.waits_at = {"the kernel", 0};
    }
    memset(b.shared, garbage, b.of->shared_bytes);
}

block &begin_launch(const launch &l) {
    block &b = blocks[blocks[0].of != nullptr];
    b.of = &l, b.thread_count = l.block.x * l.block.y * l.block.z;
    if (posix_memalign((void **)&b.shared, 128, l.shared_bytes) != 0) abort();
    shuffle_numbers(b.order, l.grid.x * l.grid.y * l.grid.z);
    begin_block(b);
    return b;
}

void end_launch(block &b) {
    free(b.shared);
    b.of = nullptr;
}

/* Until no thread can run. */
void advance(block &b, bool is_early) {
    current = &b, b.is_early = is_early;
    blockIdx = b.index, blockDim = b.of->block, gridDim = b.of->grid;
    wake(b.held);
    if (thread *first = any_ready()) enter(host, first);
}

void check_end(block &b) {
    int last_line = -1;
    for (uint32_t i = 0; b.ended < b.thread_count && i < b.thread_count; i++) {
        self = &b.threads[i];
        if (self->ended || self->waits_at.line == last_line) continue;
        describe(self->waits_at, "waits for ever");
        last_line = self->waits_at.line;
    }
    for (const copy &c : b.copies)
        if (c.lanes && !failed) describe({"the kernel", 0}, "ended while a copy was under way");
}

bool is_shared(const void *memory, size_t bytes) {
    size_t offset = (uintptr_t)memory - (uintptr_t)current->shared, size = current->of->shared_bytes;
    return offset <= size && bytes <= size - offset;
}

copy &copy_of(const copy_signal *signal, site where) {
    require(is_shared(signal, sizeof *signal) && *signal - signal_mark < current->copies.size(), where,
            "uses a signal that is not initialised, or was overwritten");
    return current->copies[*signal - signal_mark];
}

void check_source(const void *from, uint32_t bytes, site where) {
    require(bytes && ((uintptr_t)from | bytes) % 16 == 0, where, "gives an address or size that is not 16 times n");
    require(place_of(from, bytes) == place::device, where, "reads past device memory");
}

} // namespace

bool start_early(const launch &next) {
    advance(begin_launch(next), true);
    return !failed;
}

bool run_launch(const launch &l) {
    block &b = blocks[0].of == &l ? blocks[0] : blocks[1].of == &l ? blocks[1] : begin_launch(l);
    for (;; begin_block(b)) {
        advance(b, false);
        if (!failed) check_end(b);
        if (failed) return false;
        b.order.pop_back();
        if (b.order.empty()) break;
    }
    end_launch(b);
    return true;
}

void abandon_launches() {
    for (block &b : blocks) {
        if (b.of) end_launch(b);
        for (thread &t : b.threads) t.is_sound = false;
    }
    failed = false;
}

uint64_t shuffle(uint64_t value, uint32_t lane, site where) {
    warp &w = own_warp();
    w.offered[self->number % 32] = value;
    meet_warp(w, where, [&] { std::copy_n(w.offered, 32, w.shuffled); });
    return w.shuffled[lane];
}

} // namespace emulator

using namespace emulator;

uint8_t *shared_memory() {
    return current->shared;
}

int __syncthreads_or(int condition, site where) {
    block &b = *current;
    b.votes |= condition != 0;
    if (arrive(b.barrier, b.thread_count, where)) {
        b.any = b.votes, b.votes = false;
        for (uint32_t w : b.warp_order) b.warps[w].ready = all_lanes;
        b.lanes_rise = dice() % 2;
        std::shuffle(b.warp_order.begin(), b.warp_order.end(), dice);
        self->waits_at = where;
        if (thread *next = any_ready(); next != self) enter(self->context, next);
    } else {
        suspend(where);
    }
    return b.any;
}

uint32_t lanes_where(bool condition, site where) {
    warp &w = own_warp();
    w.votes |= (uint32_t)condition << self->number % 32;
    meet_warp(w, where, [&] { w.ballot = w.votes, w.votes = 0; });
    return w.ballot;
}

void multiply_add(float (&sums)[4], uint32_t a0, uint32_t a1, uint32_t a2, uint32_t a3, uint32_t b0, uint32_t b1,
                  site where) {
    warp &w = own_warp();
    fragments &own = w.operands[self->number % 32];
    own = {{a0, a1, a2, a3}, {b0, b1}, {sums[0], sums[1], sums[2], sums[3]}};
    meet_warp(w, where, [&] { multiply_fragments(w.operands); });
    std::copy_n(own.sums, 4, sums);
}

void await_earlier_kernels(site where) {
    self->awaited = true;
    if (!current->is_early) return;
    current->held.push_back(self->number);
    suspend(where);
}

void prefetch(const void *from, uint32_t bytes, site where) {
    check_source(from, bytes, where);
}

void signal_init(copy_signal *signal, site where) {
    require(is_shared(signal, sizeof *signal) && (uintptr_t)signal % 8 == 0, where, "misplaces a signal");
    *signal = signal_mark + current->copies.size();
    current->copies.emplace_back();
}

/* Lanes do not meet here, as on a GPU they do not: the first one spoils the destination for those behind it. */
void copy_start(void *to, const void *from, uint32_t bytes, copy_signal *signal, site where) {
    copy &c = copy_of(signal, where);
    uint32_t lane = 1u << self->number % 32;
    if (!c.lanes) {
        check_source(from, bytes, where);
        require(is_shared(to, bytes) && (uintptr_t)to % 16 == 0, where, "copies past shared memory, or misaligned");
        c.to = to, c.from = from, c.bytes = bytes, c.by_warp = self->number / 32;
        memset(to, garbage, bytes);
    }
    require(c.by_warp == self->number / 32 && !(c.lanes & lane), where, "starts a copy on a signal that is in use");
    require(c.to == to && c.from == from && c.bytes == bytes, where, "disagrees with its warp about a copy");
    if ((c.lanes |= lane) == all_lanes) wake(c.waiting);
}

void copy_await(copy_signal *signal, uint32_t turn, site where) {
    for (;;) {
        copy &c = copy_of(signal, where);
        if (turn % 2 != c.landed % 2)
            return require(c.landed && !c.lanes, where, "awaits a copy that is not the latest");
        if (c.lanes == all_lanes) {
            memcpy(c.to, c.from, c.bytes);
            c.lanes = 0, c.landed++;
            return;
        }
        c.waiting.push_back(self->number);
        suspend(where);
    }
}
