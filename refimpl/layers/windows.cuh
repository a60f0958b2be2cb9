// Sliding windows, for the kernels of convolution and pooling. launching.py fills these structs.
#include "../core/running/cuda.cuh"

struct Range {
  Index begin, end;
};

// The windows along one axis of an image. Pixels before `start` count as padding.
struct Axis {
  Length length, count, kernel, stride, padding, dilation, start, span;

  // Where a window's first cell lies, perhaps in the padding.
  __device__ Index origin(Index window) const { return start - padding + window * stride; }

  // The real pixels that a window covers, `dilation` apart.
  __device__ Range reach(Index window) const {
    const Index first = origin(window);
    const Index skipped = (most(start - first, 0) + dilation - 1) / dilation;
    return {first + skipped * dilation, least(first + span, length)};
  }

  // The windows that a pixel lies within. With dilation it may fall between their cells.
  __device__ Range covering(Index pixel) const {
    if (pixel < start) return {0, 0};
    const Index offset = pixel - origin(0);
    return {offset < span ? 0 : (offset - span) / stride + 1, least(offset / stride + 1, count)};
  }

  // Which cell of a covering window lies on this pixel, or -1 if none does.
  __device__ Index cell(Index window, Index pixel) const {
    const Index offset = pixel - origin(window);
    return offset % dilation == 0 ? offset / dilation : -1;
  }
};

// A flat index into a stack of planes, taken apart.
struct Place {
  Index plane, row, column;
};

__device__ inline Place locate(Index at, Length rows, Length columns) {
  const Index line = at / columns;
  return {line / rows, line % rows, at % columns};
}
