// Pooling. Forward has a thread for each window (i, j). Backward has one for each pixel, which
// gathers from the windows that cover it: no two threads add to one cell, so every run is the same.
#include "../windows.cuh"

extern "C" __global__ void max_pool_forward(Index count, In<real> x, Out<real> y,
                                            Out<Int64> max_index, Axis down, Axis across) {
  const Index at = thread_number();
  if (at >= count) return;
  const auto [plane, i, j] = locate(at, down.count, across.count);
  const real* image = x + plane * down.length * across.length;
  const Range rows = down.reach(i), columns = across.reach(j);
  real best = real(-infinity());
  Index winner = -1;
  for (Index row = rows.begin; row < rows.end; row += down.dilation)
    for (Index column = columns.begin; column < columns.end; column += across.dilation) {
      const Index pixel = row * across.length + column;
      const real candidate = image[pixel];
      if ((winner < 0) | beats(candidate, best)) best = candidate, winner = pixel;
    }
  y[at] = best;
  max_index[at] = winner;
}

// Only a window's winner moved its output, so only the winner gets its gradient.
extern "C" __global__ void max_pool_backward(Index count, In<Int64> max_index, In<real> dy,
                                             Out<real> dx, Axis down, Axis across) {
  const Index at = thread_number();
  if (at >= count) return;
  const auto [plane, row, column] = locate(at, down.length, across.length);
  const Range is = down.covering(row), js = across.covering(column);
  double total = 0;
  for (Index i = is.begin; i < is.end; i++)
    for (Index j = js.begin; j < js.end; j++) {
      const Index window = (plane * down.count + i) * across.count + j;
      if (max_index[window] == row * across.length + column) total += dy[window];
    }
  dx[at] = real(total);
}

__device__ Index ties_in(In<real> image, real best, Index i, Index j, Axis down, Axis across) {
  const Range rows = down.reach(i), columns = across.reach(j);
  Index tied = 0;
  for (Index row = rows.begin; row < rows.end; row += down.dilation)
    for (Index column = columns.begin; column < columns.end; column += across.dilation)
      tied += image[row * across.length + column] == best;
  return tied;
}

// Every pixel that equals the winner is paid too: in full, or with `split` an equal share.
extern "C" __global__ void max_pool_ties_backward(Index count, In<real> x, In<real> y,
                                                  In<Int64> max_index, In<real> dy, Out<real> dx,
                                                  Axis down, Axis across, bool split) {
  const Index at = thread_number();
  if (at >= count) return;
  const auto [plane, row, column] = locate(at, down.length, across.length);
  const real* image = x + plane * down.length * across.length;
  const Range is = down.covering(row), js = across.covering(column);
  double total = 0;
  for (Index i = is.begin; i < is.end; i++)
    for (Index j = js.begin; j < js.end; j++) {
      const Index window = (plane * down.count + i) * across.count + j;
      if (down.cell(i, row) < 0 || across.cell(j, column) < 0) continue;
      if (x[at] == y[window])
        total += dy[window] / double(split ? ties_in(image, y[window], i, j, down, across) : 1);
      else if (max_index[window] == row * across.length + column)
        total += dy[window];  // NaN ties with nothing
    }
  dx[at] = real(total);
}

// The rows or columns that an average counts. What hangs over beyond the padding never counts.
__device__ real counted(Axis axis, Index window, bool count_include_pad) {
  const Index margin = count_include_pad ? axis.padding.value : 0, first = axis.origin(window);
  return real(least(first + axis.kernel, axis.length + margin) - most(first, axis.start - margin));
}

// Dividing before adding keeps huge values from overflowing.
extern "C" __global__ void avg_pool_forward(Index count, In<real> x, Out<real> y, Axis down,
                                            Axis across, bool count_include_pad) {
  const Index at = thread_number();
  if (at >= count) return;
  const auto [plane, i, j] = locate(at, down.count, across.count);
  const real* image = x + plane * down.length * across.length;
  const Range rows = down.reach(i), columns = across.reach(j);
  const real cells = counted(down, i, count_include_pad) * counted(across, j, count_include_pad);
  const double share = 1 / double(cells);
  double total = 0;
  for (Index row = rows.begin; row < rows.end; row++)
    for (Index column = columns.begin; column < columns.end; column++)
      total += image[row * across.length + column] * share;
  y[at] = real(total);
}

// Each pixel gets an equal share from every window that covers it.
extern "C" __global__ void avg_pool_backward(Index count, In<real> dy, Out<real> dx, Axis down,
                                             Axis across, bool count_include_pad) {
  const Index at = thread_number();
  if (at >= count) return;
  const auto [plane, row, column] = locate(at, down.length, across.length);
  const Range is = down.covering(row), js = across.covering(column);
  double total = 0;
  for (Index i = is.begin; i < is.end; i++)
    for (Index j = js.begin; j < js.end; j++) {
      const real cells =
          counted(down, i, count_include_pad) * counted(across, j, count_include_pad);
      total += dy[(plane * down.count + i) * across.count + j] / cells;
    }
  dx[at] = real(total);
}
