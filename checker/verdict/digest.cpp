#include "checker/verdict/digest.hpp"

#include "checker/verdict/parts.hpp"

namespace gradcheck {

Digest digest_of(const Acceptable& tensor, const Tensor& got, bool leans) {
    if (!got || !tensor.has_bounds()) {
        return {};
    }
    const Tensor dense = got.contiguous();
    return over_parts(tensor, [&](const Part& part) {
        return Digest{Tally::of(part, dense), Survey::of(part),
                      leans ? RowSums::of(part, dense) : RowSums{}};
    });
}

} // namespace gradcheck
