// Convolution's layouts. The products themselves go to cuBLAS.
//
// `columns` is (channels, kernel rows, kernel columns, samples, windows down, windows across):
// a matrix with one column for each window of the whole batch, so that one product does it all.
#include "../windows.cuh"

// A thread copies one channel of one window. Padding is real zeros.
extern "C" __global__ void im2col(Index count, In<real> image, Out<real> columns, Length samples,
                                  Index channels, Axis down, Axis across) {
  const Index at = thread_number();
  if (at >= count) return;
  const auto [plane, i, j] = locate(at, down.count, across.count);
  const Index c = plane / samples, n = plane % samples;
  const Index windows = samples * down.count * across.count;
  const Index window = (n * down.count + i) * across.count + j;
  const real* pixels = image + (n * channels + c) * down.length * across.length;
  for (Index u = 0; u < down.kernel; u++)
    for (Index v = 0; v < across.kernel; v++) {
      const Index row = down.origin(i) + u * down.dilation;
      const Index column = across.origin(j) + v * across.dilation;
      const bool inside = 0 <= row && row < down.length && 0 <= column && column < across.length;
      const real pixel = inside ? pixels[row * across.length + column] : 0;
      columns[((c * down.kernel + u) * across.kernel + v) * windows + window] = pixel;
    }
}

// The backward pass of im2col. A pixel gathers from every window that covers it, and its bias.
// A bias has one cell for each `shared_by` pixels of a sample.
extern "C" __global__ void col2im(Index count, In<real> columns, In<real> bias, Out<real> image,
                                  Index samples, Length channels, Length shared_by, Axis down,
                                  Axis across) {
  const Index at = thread_number();
  if (at >= count) return;
  const auto [plane, row, column] = locate(at, down.length, across.length);
  const Index n = plane / channels, c = plane % channels;
  const Index windows = samples * down.count * across.count;
  const Range is = down.covering(row), js = across.covering(column);
  double total = bias ? bias[((c * down.length + row) * across.length + column) / shared_by] : 0;
  for (Index i = is.begin; i < is.end; i++)
    for (Index j = js.begin; j < js.end; j++) {
      const Index u = down.cell(i, row), v = across.cell(j, column);
      const Index window = (n * down.count + i) * across.count + j;
      if (u >= 0 && v >= 0)
        total += columns[((c * down.kernel + u) * across.kernel + v) * windows + window];
    }
  image[at] = real(total);
}

// target[a, b, p] = source[b, a, p] + bias[b]: between feature maps and the rows of a product.
extern "C" __global__ void swap_axes(Index count, In<real> source, In<real> bias, Out<real> target,
                                     Index first, Length second, Length positions) {
  const Index at = thread_number();
  if (at >= count) return;
  const auto [a, b, p] = locate(at, second, positions);
  const real value = source[(b * first + a) * positions + p];
  target[at] = bias ? value + bias[b] : value;
}
