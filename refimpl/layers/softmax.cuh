// What softmax and cross entropy share: a team on one line of (samples, classes, positions).
#include "../core/running/cuda.cuh"

// Class c of the line lies at first + c * positions.
__device__ inline Index first_of(Index line, Index classes, Length positions) {
  return line / positions * classes * positions + line % positions;
}

struct Normalizer {
  real peak;
  double total;
};

// Taking off the peak changes nothing, and tames exp.
__device__ inline Normalizer softmax_line(In<real> x, Out<real> y, Index classes, Index positions) {
  real peak = real(-infinity());
  TEAM_FOR(c, 0, classes)
    if (beats(x[c * positions], peak)) peak = x[c * positions];
  peak = team_max(peak);
  double total = 0;
  TEAM_FOR(c, 0, classes) total += exp(x[c * positions] - peak);
  total = team_sum(total);
  const real share = real(1 / total);
  TEAM_FOR(c, 0, classes) y[c * positions] = exp(x[c * positions] - peak) * share;
  return {peak, total};
}
