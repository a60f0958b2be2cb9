// A few channels with many values each would leave most of a GPU idle. So each channel of a
// (samples, channels, positions) array is cut into slices, and a team takes one slice.
#include "../core/running/cuda.cuh"

struct Slices {
  Length channels, positions, values, span;  // a channel has `values`, and a slice `span` of them

  __device__ Index channel(Index slice) const { return slice % channels; }
  __device__ Index begin(Index slice) const { return slice / channels * span; }
  __device__ Index end(Index slice) const { return least(begin(slice) + span, values); }

  // Where value m of channel c lies.
  __device__ Index at(Index c, Index m) const {
    return (m / positions * channels + c) * positions + m % positions;
  }
};
