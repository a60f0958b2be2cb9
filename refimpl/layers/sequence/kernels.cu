// Sequence pooling, with a team for each column d of each segment s. Unless there are few of
// those, a team is one thread, and threads side by side read the cells of one row.
#include "../../core/running/cuda.cuh"

extern "C" __global__ void sequence_max_forward(Index count, In<real> x, In<real> bias,
                                                In<Int64> bounds, Out<real> y, Out<Int64> max_index,
                                                Length features) {
  const Index at = team_number();
  if (at >= count) return;
  const Index s = at / features, d = at % features;
  const auto value = [&](Index row) { return x[row * features + d]; };
  real best = 0;
  Index winner = -1;
  TEAM_FOR(row, Index(bounds[s]), Index(bounds[s + 1])) {
    const real candidate = value(row);
    if ((winner < 0) | beats(candidate, best)) best = candidate, winner = row;
  }
  winner = team_reduce(winner, [&](Index a, Index b) {
    const Index earlier = least(a, b), later = most(a, b);
    return earlier < 0 || beats(value(later), value(earlier)) ? later : earlier;
  });
  if (!leads_team()) return;
  best = winner < 0 ? 0 : value(winner);  // an empty segment gives 0
  y[at] = bias ? best + bias[d] : best;
  max_index[at] = winner;
}

// The winning row takes the whole gradient. Segments share no row, so each cell is written once.
extern "C" __global__ void sequence_max_backward(Index count, In<Int64> max_index, In<real> dy,
                                                 In<Int64> bounds, Out<real> dx, Length features) {
  const Index at = team_number();
  if (at >= count) return;
  const Index s = at / features, d = at % features;
  TEAM_FOR(row, Index(bounds[s]), Index(bounds[s + 1])) {
    dx[row * features + d] = row == max_index[at] ? dy[at] : 0;
  }
}
