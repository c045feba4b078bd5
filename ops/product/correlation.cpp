// Each product unfolds a tile of the image into a matrix with one row for each channel and tap, and
// one column for each position of the result.

#include "ops/product/correlation.hpp"

#include "base/array/bilinear.hpp"
#include "base/array/gemm.hpp"
#include "base/core/memory.hpp"
#include "base/core/simd.hpp"

#include <algorithm>

namespace gradcheck {
namespace {

class Unfolding {
  public:
    explicit Unfolding(const Correlation& c)
        : taps(element_count(c.kernel)), image_size(element_count(c.image)),
          result_size(element_count(c.result)), width_(c.result[2]), step_(c.stride[2]),
          rows_(c.result[0] * c.result[1]),
          tile_rows_(std::max<Index>(1, tile_columns / std::max<Index>(width_, 1))) {
        for (Index tap = 0; tap < taps; ++tap) {
            const Shape k = unravel(tap, {c.kernel.begin(), c.kernel.end()});
            const auto source = [&](std::size_t axis, Index at) {
                return at * c.stride[axis] + k[axis] * c.dilation[axis] - c.before[axis];
            };
            const auto first_reaching = [&](Index column) {
                return std::clamp<Index>((column - source(2, 0) + step_ - 1) / step_, 0, width_);
            };
            const Index begin = first_reaching(0);
            const Index end = first_reaching(c.image[2]);
            for (Index row = 0; row < rows_; ++row) {
                const Index d = source(0, row / c.result[1]);
                const Index h = source(1, row % c.result[1]);
                const bool inside = d >= 0 && d < c.image[0] && h >= 0 && h < c.image[1];
                runs_.push_back(
                    inside ? Run{begin, end, (d * c.image[1] + h) * c.image[2] + source(2, 0)}
                           : Run{});
            }
        }
    }

    /// Some whole rows of the result.
    struct Tile {
        Index first_row;
        Index rows;
        Index first_column;
        Index columns;
    };

    [[nodiscard]] Index tiles() const { return (rows_ + tile_rows_ - 1) / tile_rows_; }

    [[nodiscard]] Tile tile(Index number) const {
        const Index rows = std::min(tile_rows_, rows_ - number * tile_rows_);
        return {number * tile_rows_, rows, number * tile_rows_ * width_, rows * width_};
    }

    template <class T>
    void unfold(const T* image, Index channels, const Tile& tile, T* matrix) const {
        std::fill_n(matrix, channels * taps * tile.columns, T{});
        for_each_pair(image, channels, tile, matrix,
                      [](const T& pixel, T& entry) { entry = pixel; });
    }

    /// The adjoint of `unfold`.
    template <class T>
    void fold(T* image, Index channels, const Tile& tile, const T* matrix) const {
        for_each_pair(image, channels, tile, matrix,
                      [](T& pixel, const T& entry) { pixel += entry; });
    }

    Index taps;
    Index image_size;
    Index result_size;

  private:
    /// With the 144 rows of a block of channels, a tile of floats is 252 KiB, and so stays in
    /// cache.
    static constexpr Index tile_columns = 448;

    /// Columns `begin` to `end` of a result's row read the image at origin + column * step.
    struct Run {
        Index begin = 0;
        Index end = 0;
        Index origin = 0;
    };

    template <class Pixel, class Entry, class Action>
    void for_each_pair(Pixel* image, Index channels, const Tile& tile, Entry* matrix,
                       Action action) const {
        vectorized([&] {
            Entry* line = matrix;
            for (Index channel = 0; channel < channels; ++channel) {
                Pixel* plane = image + channel * image_size;
                for (Index tap = 0; tap < taps; ++tap) {
                    for (Index row = 0; row < tile.rows; ++row, line += width_) {
                        const Run run = runs_[tap * rows_ + tile.first_row + row];
                        if (step_ == 1) {
#pragma omp simd
                            for (Index column = run.begin; column < run.end; ++column) {
                                action(plane[run.origin + column], line[column]);
                            }
                        } else {
                            for (Index column = run.begin; column < run.end; ++column) {
                                action(plane[run.origin + column * step_], line[column]);
                            }
                        }
                    }
                }
            }
        });
    }

    Index width_;
    Index step_;
    Index rows_;
    Index tile_rows_;
    std::vector<Run> runs_; ///< By tap and row.
};

/// Calls task(number, scratch) for `count` tasks of `work` multiply-adds each, with `room` elements
/// of scratch.
template <class T, class Task>
void run_tasks(Index count, Index work, Index room, const Task& task) {
    // A multiply-add in a matrix product is cheap, so a range holds 8 times the usual count.
    parallel_ranges(count, 8 * parallel_grain / (work + 1), [&](Index begin, Index end) {
        const auto scratch = allocate(room * sizeof(T));
        for (Index number = begin; number < end; ++number) {
            task(number, reinterpret_cast<T*>(scratch.get()));
        }
    });
}

/// The input channels of one task, so that no two tasks write the same element of a gradient.
/// A block unfolds to about 144 rows, which are 16 channels of a 3 x 3 kernel.
struct ChannelBlocks {
    ChannelBlocks(Index all_channels, Index taps)
        : channels(all_channels), count(std::min(channels, (channels * taps + 143) / 144)) {}

    [[nodiscard]] Index first(Index task) const { return task % count * channels / count; }
    [[nodiscard]] Index length(Index task) const {
        return (task % count + 1) * channels / count - first(task);
    }
    /// For the unfolded tile of the longest block.
    [[nodiscard]] Index room(const Unfolding& u) const {
        return length(count - 1) * u.taps * u.tile(0).columns;
    }

    Index channels;
    Index count;
};

} // namespace

Array Correlation::forward(const Array& x, const Array& w) const {
    const Unfolding u(*this);
    const Index depth = inputs * u.taps;
    const Multiplier multiply(x);
    const auto apply = [&]<class T>(const T* images, const T* weights, T* y) {
        run_tasks<T>(
            batch * groups * u.tiles(), outputs * depth * u.tile(0).columns,
            depth * u.tile(0).columns, [&](Index task, T* matrix) {
                const Index image_group = task / u.tiles();
                const auto tile = u.tile(task % u.tiles());
                u.unfold(images + image_group * inputs * u.image_size, inputs, tile, matrix);
                multiply(Gemm<T>{outputs,
                                 tile.columns,
                                 depth,
                                 {weights + image_group % groups * outputs * depth, depth},
                                 {matrix, tile.columns},
                                 {y + image_group * outputs * u.result_size + tile.first_column,
                                  u.result_size}});
            });
    };
    return contract({{batch * groups * outputs * u.result_size}, depth, apply}, x, w);
}

Array Correlation::image_gradient(const Array& gy, const Array& w) const {
    const Unfolding u(*this);
    const Index depth = inputs * u.taps;
    const ChannelBlocks blocks(inputs, u.taps);
    const Multiplier multiply(gy);
    const auto apply = [&]<class T>(const T* g, const T* weights, T* images) {
        run_tasks<T>(
            batch * groups * blocks.count, outputs * depth * u.result_size / blocks.count,
            blocks.room(u), [&](Index task, T* matrix) {
                const Index image_group = task / blocks.count;
                const Index lines = blocks.length(task) * u.taps;
                for (Index number = 0; number < u.tiles(); ++number) {
                    const auto tile = u.tile(number);
                    std::fill_n(matrix, lines * tile.columns, T{});
                    multiply(Gemm<T>{lines,
                                     tile.columns,
                                     outputs,
                                     {weights + image_group % groups * outputs * depth +
                                          blocks.first(task) * u.taps,
                                      depth, true},
                                     {g + image_group * outputs * u.result_size + tile.first_column,
                                      u.result_size},
                                     {matrix, tile.columns}});
                    u.fold(images + (image_group * inputs + blocks.first(task)) * u.image_size,
                           blocks.length(task), tile, matrix);
                }
            });
    };
    return contract({{batch * groups * inputs * u.image_size}, outputs * u.taps, apply}, gy, w);
}

Array Correlation::kernel_gradient(const Array& gy, const Array& x) const {
    const Unfolding u(*this);
    const Index depth = inputs * u.taps;
    const ChannelBlocks blocks(inputs, u.taps);
    const Index size = groups * outputs * depth;
    const Index steps = batch * u.tiles();
    // Few channels make few tasks, so the long sum is cut into parts as well, of at least 4
    // steps. 48 tasks keep the usual numbers of cores busy; it is fixed so that they change no
    // result.
    constexpr Index enough_tasks = 48;
    const Index tasks = groups * blocks.count;
    const Index parts =
        std::max<Index>(1, std::min(enough_tasks / std::max<Index>(tasks, 1), steps / 4));
    const Multiplier multiply(gy);
    const auto apply = [&]<class T>(const T* g, const T* images, T* weights) {
        std::vector<T> later_parts((parts - 1) * size);
        run_tasks<T>(
            parts * tasks, batch * outputs * depth * u.result_size / blocks.count / parts,
            blocks.room(u), [&](Index task, T* matrix) {
                const Index part = task / tasks;
                const Index group = task % tasks / blocks.count;
                T* sums = part == 0 ? weights : &later_parts[(part - 1) * size];
                for (Index step = part * steps / parts; step < (part + 1) * steps / parts; ++step) {
                    const Index image_group = step / u.tiles() * groups + group;
                    const auto tile = u.tile(step % u.tiles());
                    u.unfold(images + (image_group * inputs + blocks.first(task)) * u.image_size,
                             blocks.length(task), tile, matrix);
                    multiply(Gemm<T>{
                        outputs,
                        blocks.length(task) * u.taps,
                        tile.columns,
                        {g + image_group * outputs * u.result_size + tile.first_column,
                         u.result_size},
                        {matrix, tile.columns, true},
                        {sums + group * outputs * depth + blocks.first(task) * u.taps, depth}});
                }
            });
        for (Index part = 1; part < parts; ++part) {
            each(size, [weights, sums = &later_parts[(part - 1) * size]](Index i) {
                weights[i] += sums[i];
            });
        }
    };
    return contract({{size}, batch * u.result_size, apply}, gy, x);
}

} // namespace gradcheck
