// Losses. The kernels give the terms, and sums.cu adds them up.
#include "../softmax.cuh"

// -log of the label's probability, taken from the logits so that it never meets log(0).
extern "C" __global__ void cross_entropy_forward(Index lines, In<real> logits, In<Int64> labels,
                                                 Out<real> terms, Out<real> probabilities,
                                                 Index classes, Length positions,
                                                 Int64 ignore_index, double divisor) {
  const Index line = team_number();
  if (line >= lines) return;
  const Index first = first_of(line, classes, positions);
  if (labels[line] == ignore_index) {  // not even read: an ignored row of -inf must do no harm
    TEAM_FOR(c, 0, classes) probabilities[first + c * positions] = 0;
    if (leads_team()) terms[line] = 0;
    return;
  }
  const Normalizer found = softmax_line(logits + first, probabilities + first, classes, positions);
  if (!leads_team()) return;
  const double shortfall = double(found.peak) - logits[first + labels[line] * positions];
  terms[line] = real((log(found.total) + shortfall) / divisor);
}

// What was predicted, less what was true.
extern "C" __global__ void cross_entropy_backward(Index lines, In<Int64> labels,
                                                  In<real> probabilities, In<real> dy,
                                                  Out<real> dlogits, Index classes,
                                                  Length positions, Int64 ignore_index,
                                                  double divisor, bool reduce) {
  const Index line = team_number();
  if (line >= lines) return;
  const Index first = first_of(line, classes, positions);
  const bool ignored = labels[line] == ignore_index;
  const real share = real(dy[reduce ? 0 : line] / divisor);
  TEAM_FOR(c, 0, classes) {
    const real truth = c == labels[line] ? 1 : 0;
    const real pull = share * (probabilities[first + c * positions] - truth);
    dlogits[first + c * positions] = ignored ? 0 : pull;
  }
}

extern "C" __global__ void heatmap_forward(Index count, In<real> prediction, In<real> target,
                                           Out<real> error) {
  const Index i = thread_number();
  if (i >= count) return;
  error[i] = prediction[i] - target[i];
}

extern "C" __global__ void heatmap_backward(Index count, In<real> error, In<real> dy,
                                            Out<real> dprediction, Out<real> dtarget,
                                            double share) {
  const Index i = thread_number();
  if (i >= count) return;
  const real pull = real(dy[0] * (2 * share * error[i]));
  if (dprediction) dprediction[i] = pull;
  if (dtarget) dtarget[i] = -pull;
}
