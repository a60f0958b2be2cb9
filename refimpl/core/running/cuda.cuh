// What every kernel is written with. cuda.py is the other half: it compiles and launches them.
// NVRTC has no standard headers, so nothing here or in a kernel includes one.
#ifndef REFIMPL_CUDA_CUH
#define REFIMPL_CUDA_CUH

// Each file is compiled for float and double, and with 32-bit indices for the launches they suit.
#ifndef REAL
#define REAL float
#define INDEX Int64
#endif
using Int64 = long long;
using real = REAL;
using Index = INDEX;

// Dense, row-major arrays. One that the caller left off is null.
template <typename T>
using In = const T* __restrict__;
template <typename T>
using Out = T* __restrict__;

// A length that is quick to divide by. A GPU has no instruction for dividing integers, so the
// host sends the reciprocal as a fixed-point number. The dividend must not be negative.
struct Length {
  Index value, reciprocal, shift;
  __device__ operator Index() const { return value; }
};

__device__ inline Index operator/(Index dividend, Length length) {
  using Wide = unsigned long long;
  const Wide high = sizeof(Index) == 4 ? __umulhi(unsigned(dividend), unsigned(length.reciprocal))
                                       : __umul64hi(Wide(dividend), Wide(length.reciprocal));
  return sizeof(Index) == 4 ? Index((unsigned(high) + unsigned(dividend)) >> length.shift)
                            : Index((high + Wide(dividend)) >> length.shift);
}

__device__ inline Index operator%(Index dividend, Length length) {
  return dividend - dividend / length * length.value;
}

__device__ inline Index least(Index a, Index b) { return a < b ? a : b; }
__device__ inline Index most(Index a, Index b) { return a > b ? a : b; }
__device__ inline double infinity() { return __longlong_as_double(0x7ff0000000000000LL); }

// Whether `candidate` takes over a running maximum. The first tie wins, and the first NaN.
// With `&` in place of `&&` there is no branch, so a loop's loads need not wait for each other.
__device__ inline bool beats(real candidate, real best) {
  return !(candidate <= best) & !isnan(best);
}

// A kernel's first parameter says how many threads have work. The last block may have more.
__device__ inline Index thread_number() {
  return Index(blockIdx.x) * Index(blockDim.x) + Index(threadIdx.x);
}

// In a reduction it counts teams instead: 1, 2, 4, ... threads that share one sum.
// A block holds several teams of up to a warp each, or one larger team.
__device__ inline Index team_number() {
  return Index(blockIdx.x) * Index(blockDim.y) + Index(threadIdx.y);
}

__device__ inline bool leads_team() { return threadIdx.x == 0; }

// A loop whose steps the team takes in turns. Unrolled, it has several loads in flight at once.
#define TEAM_FOR(i, begin, end)                                               \
  _Pragma("unroll 4") for (Index i = (begin) + Index(threadIdx.x); i < (end); \
                           i += Index(blockDim.x))

// Combines the members' values in a fixed order, and gives every member the result.
template <typename T, typename Combine>
__device__ T team_reduce(T value, Combine combine) {
  const unsigned lane = (threadIdx.y * blockDim.x + threadIdx.x) % 32;
  const unsigned lanes = blockDim.x < 32 ? blockDim.x : 32;
  const unsigned members = (0xffffffffu >> (32 - lanes)) << (lane & ~(lanes - 1));
  for (int step = int(lanes / 2); step > 0; step /= 2)
    value = combine(value, __shfl_xor_sync(members, value, step));
  if (blockDim.x <= 32) return value;

  __shared__ T of_warp[32];
  if (lane == 0) of_warp[threadIdx.x / 32] = value;
  __syncthreads();  // every warp has written
  value = of_warp[0];
  for (unsigned warp = 1; warp < blockDim.x / 32; warp++) value = combine(value, of_warp[warp]);
  __syncthreads();  // every warp has read, so the next reduction may write
  return value;
}

// Sums are doubles even in float32, where a long one would drift and a square could overflow.
__device__ inline double team_sum(double value) {
  return team_reduce(value, [](double a, double b) { return a + b; });
}

__device__ inline real team_max(real value) {
  return team_reduce(value, [](real a, real b) { return beats(b, a) ? b : a; });
}

#endif
