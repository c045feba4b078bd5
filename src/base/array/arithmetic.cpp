#include "base/array/blocks.hpp"
#include "base/array/deferred.hpp"

#include <algorithm>

namespace gradcheck {
namespace {

void store_from(Index first, const Array& array, const Tensor& target, Overflow overflow) {
    if (overflow == Overflow::saturate && is_fp8(target.dtype())) {
        const double largest = format_of(target.dtype()).largest;
        std::vector<double> values = array.values();
        for (double& value : values) {
            value = std::clamp(value, -largest, largest);
        }
        target.write(first, values);
        return;
    }
    const Body& body = array.body();
    constexpr Index chunk = 4096;
    parallel_ranges(body.size, chunk, [&](Index begin, Index end) {
        if (body.dtype() == DType::fp64) {
            target.write(first + begin, {elements(body.value) + begin, elements(body.value) + end});
            return;
        }
        std::array<double, chunk> wide;
        each(end - begin, [to = wide.data(), from = elements<float>(body.value) + begin](Index i) {
            to[i] = from[i];
        });
        target.write(first + begin, std::span(wide).first(end - begin));
    });
}

} // namespace

const Arithmetic& Arithmetic::plain(DType dtype) {
    static const Arithmetic single{Number::fp32};
    static const Arithmetic twice{Number::fp64};
    return dtype == DType::fp64 ? twice : single;
}

const Arithmetic& Arithmetic::plain(const Call& call) {
    const auto has_fp64 = [](const std::vector<Operand>& operands) {
        return std::ranges::count(operands, DType::fp64, &Operand::dtype) > 0;
    };
    return plain(has_fp64(call.inputs) || has_fp64(call.outputs) ? DType::fp64 : call.dtype);
}

Arithmetic Arithmetic::tracked(const ErrorModel& model) {
    const bool fine = model.accumulator.unit < 0x1p-24 || model.dtype == DType::fp64;
    return {fine ? Number::double_double : Number::fp64, model};
}

Array Arithmetic::load(const Tensor& tensor) const {
    if (!tensor) {
        return {};
    }
    if (is_floating(tensor.dtype())) {
        return Deferred::array(*this, tensor);
    }
    // fp32 would not hold every index.
    const bool index = tensor.dtype() != DType::boolean && number == Number::fp32;
    Body body = Deferred::array(index ? plain(DType::fp64) : *this, tensor).body();
    body.lineage.repeats = true;
    return finish(std::move(body));
}

Arrays Arithmetic::load(const Tensors& tensors) const {
    Arrays arrays;
    for (const Tensor& tensor : tensors) {
        arrays.push_back(load(tensor));
    }
    return arrays;
}

void store(const Array& array, const Tensor& target, Overflow overflow) {
    if (!array) {
        target.copy_from(Tensor(Tensor::filled(target.dtype(), {}, 0), target.shape(),
                                Shape(target.shape().size()), 0));
        return;
    }
    if (array.size() != target.size()) {
        throw std::logic_error("a kernel returned " + to_string(array.shape()) + " for " +
                               to_string(target.shape()));
    }
    const Index row = deferred_row(array);
    if (row == 0) {
        store_from(0, array, target, overflow);
        return;
    }
    parallel_ranges(array.size(), part_size(row), [&](Index begin, Index end) {
        store_from(begin, part_of(array, begin, end - begin), target, overflow);
    });
}

Array exact(const Array& like, const Shape& shape, std::span<const double> values,
            std::span<const double> slack) {
    Body body = Body::blank(*like.body().arithmetic, shape);
    body.lineage.repeats = true;
    const bool largest = body.model() != nullptr && body.model()->choice == Choice::largest;
    with_number(body, [&]<class T>(T) {
        each(body.size, [to = Numbers<T>(body), from = values.data()](Index i) {
            to.set(i, static_cast<T>(from[i]));
        });
        for (Index i = 0; largest && i < std::ssize(slack); ++i) {
            Numbers<T>(body).set(i, static_cast<T>(values[i] + std::copysign(slack[i], values[i])));
        }
    });
    if (body.model() != nullptr &&
        std::any_of(slack.begin(), slack.end(), [](double k) { return k != 0; })) {
        set_slack(body, {}, [from = slack.data()](Index i) { return from[i]; });
    }
    return finish(std::move(body));
}

Array within(const Array& like, const Shape& shape, std::span<const double> typical,
             std::span<const double> low, std::span<const double> high) {
    const ErrorModel* model = like.body().model();
    if (model == nullptr) {
        return exact(like, shape, typical);
    }
    std::vector<double> values(typical.begin(), typical.end());
    std::vector<double> slack(values.size());
    for (std::size_t i = 0; i < values.size(); ++i) {
        if (low[i] == high[i]) {
            continue;
        }
        if (const double middle = low[i] / 2 + high[i] / 2;
            model->choice != Choice::even && is_finite(middle)) {
            values[i] = middle;
        }
        slack[i] = std::max(high[i] - values[i], values[i] - low[i]);
    }
    return exact(like, shape, values, slack);
}

Array zeros(const Array& like, const Shape& shape) {
    return broadcast_to(constant(like, 0), shape);
}

Array constant(const Array& like, Constant value) {
    Body body = exact(like, {}, {&value.high, 1}).body();
    if (body.low) {
        *elements(body.low) = value.low;
    }
    const ErrorModel* model = body.model();
    if (model != nullptr &&
        (value.low != 0 || round_to(model->step_dtype, value.high) != value.high)) {
        set_errors(body, model->step, [](Index) { return Errors{}; });
    }
    return finish(std::move(body));
}

} // namespace gradcheck
