// The program that emulator.py builds round a .cu file. It reads launches from standard input, and
// writes back the arrays that each kernel may have changed. Every array is an allocation of its
// own exact size, so that the address sanitizer sees a step beyond either end.
#include <unistd.h>

#include <type_traits>
#include <utility>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace emulator {

struct Launch {
  char name[64];
  long blocks, first_block, threads, teams, reversed, arguments;
};

// `type` is as NumPy spells it, after a * for an array. Of a huge array only the end is sent.
struct Argument {
  char type[8];
  long size, sent;
};

static Launch launch;
static Argument given[64];
static char* memory[64];
static bool written[64];

template <typename T>
constexpr char letter = std::is_floating_point_v<T> ? 'f'
                        : std::is_same_v<T, bool>   ? 'b'
                        : std::is_integral_v<T>     ? 'i'
                                                    : 'V';

// CuPy makes no such check: the kernel would read the wrong bytes.
template <typename T>
void check(int i) {
  using Element = std::remove_pointer_t<T>;
  constexpr bool array = std::is_pointer_v<T>;
  char declared[16];
  snprintf(declared, 16, "%s%c%zu", array ? "*" : "", letter<Element>, sizeof(Element));
  written[i] = array && !std::is_const_v<Element>;
  if (!strcmp(given[i].type, declared) || (array && !strcmp(given[i].type, "null"))) return;
  fprintf(stderr, "%s: parameter %d is %s, but was given %s\n", launch.name, i, declared,
          given[i].type);
  fail("the arguments do not match the signature");
}

template <typename T>
T value(int i) {
  if constexpr (std::is_pointer_v<T>)
    return T(memory[i]);
  else
    return *reinterpret_cast<T*>(memory[i]);
}

template <auto function, typename... T, int... i>
void bind(void (*)(T...), std::integer_sequence<int, i...>) {
  if (launch.arguments != sizeof...(T))
    fail("the number of arguments does not match the signature");
  (check<T>(i), ...);
  kernel = [] { function(value<T>(i)...); };
}

template <auto function, typename... T>
void bind(void (*signature)(T...)) {
  bind<function>(signature, std::make_integer_sequence<int, sizeof...(T)>());
}

#define OFFER(name_) \
  if (!strcmp(emulator::launch.name, #name_)) emulator::bind<name_>(name_);

static void receive(void* to, size_t size) {
  if (fread(to, 1, size, stdin) != size) _Exit(0);
}

static void receive_argument(int i) {
  Argument& a = given[i];
  receive(&a, sizeof a);
  memory[i] = nullptr;  // as CuPy has it for an empty array too
  if (a.sent < a.size)  // untouched pages take no memory
    memory[i] = (char*)mmap(0, a.size, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANON | MAP_NORESERVE, -1, 0);
  else if (a.size)
    memory[i] = (char*)malloc(a.size);
  if (a.sent) receive(memory[i] + a.size - a.sent, a.sent);
}

static void return_argument(int i) {
  const Argument& a = given[i];
  putchar(written[i]);
  if (written[i] && a.sent) fwrite(memory[i] + a.size - a.sent, 1, a.sent, stdout);
  if (a.sent < a.size)
    munmap(memory[i], a.size);
  else
    free(memory[i]);
}

static void serve(void (*find_kernel)()) {
#ifdef __x86_64__
  if (sizeof(REAL) == 4) _mm_setcsr(_mm_getcsr() | 0x8040);  // CuPy flushes float32 denormals
#endif
  for (;;) {
    receive(&launch, sizeof launch);
    for (int i = 0; i < launch.arguments; i++) receive_argument(i);
    find_kernel();
    alarm(120);  // ends a kernel that never would
    blockDim = {unsigned(launch.threads), unsigned(launch.teams)};
    for (long b = launch.first_block; b < launch.blocks; b++) {
      blockIdx.x = launch.reversed ? launch.blocks - 1 - b + launch.first_block : b;
      run_block(launch.reversed);
    }
    for (int i = 0; i < launch.arguments; i++) return_argument(i);
    fflush(stdout);
    alarm(0);
  }
}

}  // namespace emulator
