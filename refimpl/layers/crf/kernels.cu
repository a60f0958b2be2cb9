// Mean-field inference, with a thread for each cell of a result. Outside the image everything is 0.
//
// A pair is a pixel and its neighbour o, numbered as the cells of `kernel`: (n, o, i, j).
// `units` is (channels + 1, pairs): a pixel less its neighbour in each channel, then the distance.
#include "../windows.cuh"

// The square of neighbours around each pixel of a plane, in reading order and without its centre.
struct Neighbourhood {
  Length height, width, side, count;

  __device__ Index pixels() const { return height * width; }

  __device__ Place offset(Index o) const {
    const Index cell = o < count.value / 2 ? o : o + 1, radius = side.value / 2;
    return {0, cell / side - radius, cell % side - radius};
  }

  // Neighbour o of pixel (i, j), as a pixel of its plane, or -1 if it lies outside.
  __device__ Index neighbour(Index o, Index i, Index j) const {
    const Index row = i + offset(o).row, column = j + offset(o).column;
    return 0 <= row && row < height && 0 <= column && column < width ? row * width + column : -1;
  }

  // The pixel whose neighbour o is (i, j).
  __device__ Index listener(Index o, Index i, Index j) const {
    return neighbour(count - 1 - o, i, j);
  }
};

extern "C" __global__ void pairwise_feature(Index pairs, In<real> image, Out<real> units,
                                            Index channels, Neighbourhood around) {
  const Index pair = thread_number();
  if (pair >= pairs) return;
  const auto [plane, i, j] = locate(pair, around.height, around.width);
  const Index n = plane / around.count, o = plane % around.count;
  const Index there = around.neighbour(o, i, j);
  for (Index c = 0; c < channels; c++) {
    const real* pixels = image + (n * channels + c) * around.pixels();
    units[c * pairs + pair] = pixels[i * around.width + j] - (there < 0 ? 0 : pixels[there]);
  }
  const Place step = around.offset(o);
  units[channels * pairs + pair] = sqrt(real(step.row * step.row + step.column * step.column));
}

// A pixel is the first of its own pairs, and the second of its listeners'.
extern "C" __global__ void pairwise_feature_backward(Index count, In<real> dunits, Out<real> dimage,
                                                     Index pairs, Length channels,
                                                     Neighbourhood around) {
  const Index at = thread_number();
  if (at >= count) return;
  const auto [plane, i, j] = locate(at, around.height, around.width);
  const Index n = plane / channels, c = plane % channels;
  double total = 0;
  for (Index o = 0; o < around.count; o++) {
    const real* ddifferences = dunits + c * pairs + (n * around.count + o) * around.pixels();
    const Index listener = around.listener(o, i, j);
    total += ddifferences[i * around.width + j];
    if (listener >= 0) total -= ddifferences[listener];
  }
  dimage[at] = real(total);
}

// The bilateral and intensity potentials: near and alike make a strong link.
// theta is (w1, w2, alpha, beta, gamma) for the first, and (w1, beta) for the second.
struct Gaussians {
  double contrast, distance2, beta, spread, likeness, smoothness;
};

__device__ double square(double value) { return value * value; }

__device__ Gaussians gaussians_of(In<real> units, In<real> theta, Index pair, Index pairs,
                                  Index channels, bool bilateral) {
  double contrast = 0;
  for (Index c = 0; c < channels; c++) contrast += square(units[c * pairs + pair]);
  const double distance2 = round(square(units[channels * pairs + pair]));  // a whole number
  const double beta = theta[bilateral ? 3 : 1];
  if (!bilateral) {
    const double spread = double(channels) * square(beta);
    return {contrast, distance2, beta, spread, exp(-contrast / (2 * spread)) / distance2, 0};
  }
  const double appearance =
      exp(-contrast / (2 * square(beta)) - distance2 / (2 * square(theta[2])));
  const double smoothness = exp(-distance2 / (2 * square(theta[4])));
  return {contrast, distance2, beta, square(beta), appearance, smoothness};
}

extern "C" __global__ void gaussian(Index pairs, In<real> units, In<real> theta, Out<real> kernel,
                                    Index channels, bool bilateral) {
  const Index pair = thread_number();
  if (pair >= pairs) return;
  const Gaussians g = gaussians_of(units, theta, pair, pairs, channels, bilateral);
  kernel[pair] = real(theta[0] * g.likeness + (bilateral ? theta[1] * g.smoothness : 0));
}

// `terms` is (parameters, pairs), and its rows sum to the gradient of theta.
extern "C" __global__ void gaussian_backward(Index pairs, In<real> units, In<real> theta,
                                             In<real> dkernel, Out<real> dunits, Out<real> terms,
                                             Index channels, bool bilateral) {
  const Index pair = thread_number();
  if (pair >= pairs) return;
  const Gaussians g = gaussians_of(units, theta, pair, pairs, channels, bilateral);
  const double dstrength = dkernel[pair], dexponent = dstrength * theta[0] * g.likeness;
  const auto put = [&](Index parameter, double term) {
    terms[parameter * pairs + pair] = real(term);
  };
  put(0, dstrength * g.likeness);
  if (bilateral) {
    put(1, dstrength * g.smoothness);
    put(2, dexponent * g.distance2 / (square(theta[2]) * theta[2]));
    put(4, dstrength * theta[1] * g.smoothness * g.distance2 / (square(theta[4]) * theta[4]));
  }
  const bool alive = g.likeness != 0;  // or else the contrast may be infinite, and has no effect
  put(bilateral ? 3 : 1, alive ? dexponent * g.contrast / (g.spread * g.beta) : 0);
  for (Index c = 0; c < channels; c++)
    dunits[c * pairs + pair] = alive ? real(-dexponent * units[c * pairs + pair] / g.spread) : 0;
}

// The first scores: the unary ones, except that a scribble replaces them with a certainty.
extern "C" __global__ void unary_composite(Index count, In<real> unary, In<Int64> scribbles,
                                           Out<real> scores, Length classes, Length pixels,
                                           double strength) {
  const Index at = thread_number();
  if (at >= count) return;
  const auto [n, a, pixel] = locate(at, classes, pixels);
  const Int64 scribble = scribbles[n * pixels + pixel];
  scores[at] = scribble < 0 ? unary[at] : real(a == scribble ? strength : -strength);
}

// Each pixel hears what its neighbours believe. A scribbled one speaks, but does not listen.
extern "C" __global__ void message_passing(Index count, In<real> kernel, In<real> beliefs,
                                           In<Int64> scribbles, Out<real> messages, Length classes,
                                           Neighbourhood around) {
  const Index at = thread_number();
  if (at >= count) return;
  const auto [plane, i, j] = locate(at, around.height, around.width);
  const Index n = plane / classes, here = i * around.width + j;
  const bool listens = scribbles[n * around.pixels() + here] < 0;
  double total = 0;
  for (Index o = 0; listens && o < around.count; o++) {
    const Index there = around.neighbour(o, i, j);
    const double belief = there < 0 ? 0 : beliefs[plane * around.pixels() + there];
    total += kernel[(n * around.count + o) * around.pixels() + here] * belief;
  }
  messages[at] = real(total);
}

// A belief gathers from all who heard it.
extern "C" __global__ void message_passing_dbeliefs(Index count, In<real> kernel,
                                                    In<real> dmessages, Out<real> dbeliefs,
                                                    Length classes, Neighbourhood around) {
  const Index at = thread_number();
  if (at >= count) return;
  const auto [plane, i, j] = locate(at, around.height, around.width);
  const Index n = plane / classes;
  double total = 0;
  for (Index o = 0; o < around.count; o++) {
    const Index listener = around.listener(o, i, j);
    if (listener < 0) continue;
    const double dmessage = dmessages[plane * around.pixels() + listener];
    total += dmessage * kernel[(n * around.count + o) * around.pixels() + listener];
  }
  dbeliefs[at] = real(total);
}

// A link gathers from every class that it carried. Each iteration adds to dkernel.
extern "C" __global__ void message_passing_dkernel(Index pairs, In<real> beliefs,
                                                   In<real> dmessages, Out<real> dkernel,
                                                   Index classes, Neighbourhood around) {
  const Index pair = thread_number();
  if (pair >= pairs) return;
  const auto [plane, i, j] = locate(pair, around.height, around.width);
  const Index n = plane / around.count, there = around.neighbour(plane % around.count, i, j);
  double total = dkernel[pair];
  for (Index b = 0; b < classes; b++) {
    const Index first = (n * classes + b) * around.pixels();
    const double belief = there < 0 ? 0 : beliefs[first + there];
    total += dmessages[first + i * around.width + j] * belief;
  }
  dkernel[pair] = real(total);
}
