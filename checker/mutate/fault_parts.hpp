#pragma once

#include "checker/data/resize.hpp"
#include "checker/mutate/mutant.hpp"

#include <algorithm>
#include <cmath>

// The conditions and effects from which faults are put together.

namespace gradcheck::mutating {

using When = decltype(Fault::when);
using Misreading = decltype(Fault::misread);
using Corruption = decltype(Fault::corrupt);

template <class Change> void change_each(const Tensor& values, const Change& change) {
    std::vector<double> all = values.values();
    for (std::size_t i = 0; i < all.size(); ++i) {
        all[i] = change(static_cast<Index>(i), all[i]);
    }
    values.write(0, all);
}

inline Corruption each(double (*change)(double)) {
    return [change](const Situation&, const Slot&, const Tensor& values) {
        change_each(values, [change](Index, double x) { return change(x); });
    };
}

/// For a fault whose condition is known, and whose result could be anything.
inline const Corruption garbage = each([](double x) { return (1.5 * x) + 0.25; });
inline const Corruption not_a_number = each([](double) { return std::nan(""); });

inline When on_call(const std::function<bool(const Call&)>& test) {
    return [test](const Situation& it, const Slot&) { return test(it.call); };
}

inline When on_values(const std::string& port,
                      const std::function<bool(const std::vector<double>&)>& test) {
    return [=](const Situation& it, const Slot&) {
        const auto position = it.call.find_input(port);
        return position && test(it.frame.inputs[*position].values());
    };
}

inline When on_any_value(const std::string& port, const std::function<bool(double)>& test) {
    return on_values(port, [test](const std::vector<double>& all) {
        return std::any_of(all.begin(), all.end(), test);
    });
}

inline When sums_at_least(Index terms) {
    return [terms](const Situation& it, const Slot& slot) {
        return 2 * work_of(it.call) >= static_cast<double>(terms) && it.longest_sum(slot) >= terms;
    };
}

inline When both(const When& first, const When& second) {
    return
        [=](const Situation& it, const Slot& slot) { return first(it, slot) && second(it, slot); };
}

/// The tensor as a kernel sees it that takes it for contiguous.
inline Tensor as_if_contiguous(const Tensor& tensor) {
    const bool fits = tensor && tensor.offset() + tensor.size() <= tensor.storage().size();
    return fits ? Tensor(tensor.storage(), tensor.shape(), contiguous_strides(tensor.shape()),
                         tensor.offset())
                : tensor;
}

inline Misreading ignoring_strides(Tensors Frame::* list) {
    return [list](const Call&, Frame& frame) {
        for (Tensor& tensor : frame.*list) {
            tensor = tensor && is_floating(tensor.dtype()) ? as_if_contiguous(tensor) : tensor;
        }
    };
}

inline Misreading taking_ones(Tensors Frame::* list) {
    return [list](const Call&, Frame& frame) {
        for (Tensor& tensor : frame.*list) {
            tensor = tensor ? Tensor::filled(tensor.dtype(), tensor.shape(), 1) : tensor;
        }
    };
}

inline When laid_out(std::vector<Operand> Call::* operands, Memory::Kind kind) {
    return on_call([=](const Call& call) {
        return std::any_of((call.*operands).begin(), (call.*operands).end(),
                           [&](const Operand& it) {
                               return it.memory.kind == kind && is_floating(it.dtype) &&
                                      element_count(it.shape) > 1;
                           });
    });
}

/// A serial sum of equal terms, with each partial sum rounded.
inline void accumulate_in_storage(const Situation& it, const Slot& slot, const Tensor& values) {
    const Index terms = it.longest_sum(slot);
    double sum = 0;
    for (Index i = 0; i < terms; ++i) {
        sum = round_to(it.call.dtype, sum + 0.7);
    }
    change_each(values, [share = sum / (0.7 * static_cast<double>(terms))](Index, double x) {
        return x * share;
    });
}

inline void truncate(const Situation& /*it*/, const Slot& slot, const Tensor& values) {
    change_each(values, [&](Index, double x) {
        const double step = ulp(slot.dtype, x);
        return std::isfinite(x) ? std::trunc(x / step) * step : x;
    });
}

inline bool has_large_offset(const std::vector<double>& values) {
    const auto [low, high] = std::minmax_element(values.begin(), values.end());
    return values.size() > 1 && *high > *low && std::abs(*low + *high) >= 20 * (*high - *low);
}

} // namespace gradcheck::mutating
