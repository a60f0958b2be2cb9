// Enough of CUDA for g++ to run an unchanged .cu file. Each thread of a block is a coroutine.
//
// One warp runs as far as it can before the next one starts, which a GPU is free to do too.
// So a missing barrier gives a wrong result every time, and not once in a while.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#define __global__
#define __device__
#define __shared__ static  // one block runs at a time

struct Dim {
  unsigned x, y;
};
static Dim threadIdx, blockIdx, blockDim;

inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return (unsigned __int128)a * b >> 64;
}
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
inline double rsqrt(double value) { return 1 / sqrt(value); }

[[noreturn]] inline void fail(const char* reason) {
  fprintf(stderr, "%s\n", reason);
  _Exit(1);
}

namespace emulator {

enum State { RUNNING, AT_BARRIER, DONE };

struct Thread {
  void* resume[5];
  State state;
  long shuffles;  // how many it has begun
  char offered[2][8];  // in its last two: no lane can be further ahead of another
  unsigned members[2];
};

static Thread threads[1024];
static void* scheduler[5];
static unsigned current, started;
static long progress;
static void (*kernel)();

// swapcontext would do, but it costs a system call, and a test makes millions of switches.
#define SWITCHING __attribute__((noinline, no_sanitize("address", "undefined")))
SWITCHING static void jump(void** to) { __builtin_longjmp(to, 1); }
SWITCHING static void pass(void** from, void** to) {
  if (!__builtin_setjmp(from)) jump(to);
}
SWITCHING static void enter(ucontext_t* to) {
  if (!__builtin_setjmp(scheduler)) setcontext(to);
}

static void yield() { pass(threads[current].resume, scheduler); }

static void live() {
  for (;;) {
    yield();
    kernel();
    threads[current].state = DONE;
  }
}

static void start_threads(unsigned count) {
  for (; started < count; started++) {
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_size = 1 << 18;  // with room for a sanitizer's report
    context.uc_stack.ss_sp =
        mmap(0, 1 << 18, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    makecontext(&context, live, 0);
    current = started;
    enter(&context);
  }
}

static void run_warp(unsigned first, unsigned lanes, bool reversed) {
  for (bool running = true; running;) {
    const long before = progress;
    running = false;
    for (unsigned lane = 0; lane < lanes; lane++) {
      current = first + (reversed ? lanes - 1 - lane : lane);
      if (threads[current].state != RUNNING) continue;
      threadIdx = {current % blockDim.x, current / blockDim.x};
      pass(scheduler, threads[current].resume);
      if (threads[current].state == RUNNING)
        running = true;
      else
        progress++;
    }
    if (running && progress == before) fail("a shuffle waits for a lane that will never join it");
  }
}

static void run_block(bool reversed) {
  const unsigned count = blockDim.x * blockDim.y, warps = (count + 31) / 32;
  start_threads(count);
  for (unsigned t = 0; t < 32 * warps; t++) threads[t].shuffles = 0;
  for (unsigned done = 0; done < count;) {
    if (done) fail("some threads of a block left, while others wait at __syncthreads");
    for (unsigned t = 0; t < count; t++) threads[t].state = RUNNING;
    for (unsigned w = 0; w < warps; w++) {
      const unsigned first = 32 * (reversed ? warps - 1 - w : w);
      run_warp(first, count - first < 32 ? count - first : 32, reversed);
    }
    for (unsigned t = 0; t < count; t++) done += threads[t].state == DONE;
  }
}

static const char* exchange(unsigned members, const void* value, size_t size, unsigned flip) {
  Thread *me = &threads[current], *warp = &threads[current & ~31u];
  const unsigned lane = current % 32, partner = lane ^ flip;
  if (!(members >> lane & members >> partner & 1))
    fail("a shuffle's mask leaves out a lane it uses");
  const long turn = ++me->shuffles;
  memcpy(me->offered[turn % 2], value, size);
  me->members[turn % 2] = members;
  progress++;
  for (unsigned other = 0; other < 32; other++)
    while (members >> other & 1 && warp[other].shuffles < turn) yield();
  if (warp[partner].members[turn % 2] != members) fail("two lanes of a shuffle differ in its mask");
  return warp[partner].offered[turn % 2];
}

}  // namespace emulator

inline void __syncthreads() {
  emulator::threads[emulator::current].state = emulator::AT_BARRIER;
  emulator::yield();
}

template <typename T>
T __shfl_xor_sync(unsigned members, T value, int flip) {
  memcpy(&value, emulator::exchange(members, &value, sizeof value, flip), sizeof value);
  return value;
}
