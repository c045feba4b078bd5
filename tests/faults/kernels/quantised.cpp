#include "kit.hpp"

namespace zoo {
namespace {

void cast(const Args& k) { k.out().value.assign(k.in("x").value.values()); }

/// (a b) scale_a scale_b, where each scale broadcasts over the result.
void scaled_matmul(const Args& k) {
    const View a = k.in("a").value;
    const View b = k.in("b").value;
    const View scale_a = k.in("scale_a").value;
    const View scale_b = is("scale_of_a_for_both") ? scale_a : k.in("scale_b").value;
    const View y = k.out().value;
    const Int inner = b.shape[0];
    const Int columns = b.shape[1];
    for (Int at = 0; at < y.size; ++at) {
        const Int row = at / columns;
        const Int column = at % columns;
        const Acc sum =
            k.sum(inner, [&](Int i) { return a[row * inner + i] * b[i * columns + column]; });
        const Acc scale =
            is("scales_swapped")
                ? scale_b[row % scale_b.size] * scale_a[column % scale_a.size]
                : scale_a[scale_a.source(at, y.shape)] * scale_b[scale_b.source(at, y.shape)];
        y.set(at, sum * scale);
    }
}

[[maybe_unused]] const bool offered[] = {offer<cast>("cast", 0),
                                         offer<scaled_matmul>("scaled_matmul", 0)};

} // namespace
} // namespace zoo
