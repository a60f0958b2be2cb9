// The sums that several layers need: of a bias's gradient, a weight's, or the terms of a loss.
#include "slices.cuh"

// For each slice, the sum of a, and unless b is left off the sum of a * b.
extern "C" __global__ void slice_sums(Index teams, In<real> a, In<real> b, Out<double> sums,
                                      Out<double> products, Slices slices, double scale) {
  const Index slice = team_number();
  if (slice >= teams) return;
  const Index c = slices.channel(slice);
  double sum = 0, product = 0;
  TEAM_FOR(m, slices.begin(slice), slices.end(slice)) {
    const double term = a[slices.at(c, m)] * scale;
    sum += term;
    if (b) product += term * b[slices.at(c, m)];
  }
  sum = team_sum(sum);
  if (b) product = team_sum(product);
  if (!leads_team()) return;
  sums[slice] = sum;
  products[slice] = product;
}
