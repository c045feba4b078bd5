#include "kit.hpp"

#include <numeric>

namespace zoo {
inline namespace ZOO_NAMESPACE {
namespace {

Ints dense_strides(const Ints& shape, const Ints& axes) {
    Ints strides(shape.size());
    Int stride = 1;
    for (std::size_t i = shape.size(); i-- > 0;) {
        const std::size_t axis = axes.empty() ? i : axes[i];
        strides[axis] = stride;
        stride *= shape[axis];
    }
    return strides;
}

Operand operand(const gc_operand* given) {
    if (given == nullptr) {
        return {};
    }
    return {View(given->value), View(given->grad), View(given->tangent), View(given->grad2)};
}

Acc serial(const Buffer& terms, Int begin, Int end, Int stride = 1) {
    Acc total = 0;
    for (Int i = begin; i < std::min(end, std::ssize(terms)); i += stride) {
        total += terms[i];
    }
    return total;
}

Acc pairwise(const Buffer& terms, Int begin, Int end) {
    const Int middle = (begin + end) / 2;
    return end - begin <= 2 ? serial(terms, begin, end)
                            : pairwise(terms, begin, middle) + pairwise(terms, middle, end);
}

Acc kahan(const Buffer& terms) {
    Acc total = 0;
    Acc lost = 0;
    for (const Acc term : terms) {
        const Acc next = total + (term - lost);
        lost = std::isfinite(next) ? (next - total) - (term - lost) : 0;
        total = next;
    }
    return total;
}

} // namespace

View::View(const DLTensor& tensor) : data(tensor.data), type(tensor.dtype) {
    if (tensor.shape != nullptr && tensor.strides != nullptr) {
        shape.assign(tensor.shape, tensor.shape + tensor.ndim);
        strides.assign(tensor.strides, tensor.strides + tensor.ndim);
    }
    size = std::accumulate(shape.begin(), shape.end(), Int{1}, std::multiplies<>());
    contiguous = is_dense();
}

Int View::offset(Int position) const {
    if (contiguous) {
        return position;
    }
    Int offset = 0;
    for (std::size_t axis = shape.size(); axis-- > 0;) {
        offset += position % shape[axis] * strides[axis];
        position /= shape[axis];
    }
    return offset;
}

Acc View::operator[](Int position) const {
    const double value = data == nullptr ? 0 : load(type, data, offset(position));
    return static_cast<Acc>(is("input_narrowed") && type.code == kDLFloat ? narrowed(value)
                                                                          : value);
}

void View::set(Int position, Acc value) const {
    if (data != nullptr) {
        value = is("result_through_16_bits") ? static_cast<Acc>(narrowed(value)) : value;
        store(type, data, offset(position),
              is("truncating_store") ? truncate_as(type, value) : value);
    }
}

void View::assign(const Buffer& values) const {
    for (Int i = 0; i < std::ssize(values); ++i) {
        set(i, values[i]);
    }
}

Buffer View::values() const {
    Buffer all(size);
    for (Int i = 0; i < size; ++i) {
        all[i] = (*this)[i];
    }
    return all;
}

View View::as_dense(const Ints& axes) const {
    View dense = *this;
    dense.strides = dense_strides(shape, axes);
    dense.contiguous = dense.is_dense();
    return dense;
}

bool View::is_dense(const Ints& axes) const {
    const Ints dense = dense_strides(shape, axes);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis] > 1 && strides[axis] != dense[axis]) {
            return false;
        }
    }
    return true;
}

Int View::source(Int position, const Ints& full) const {
    Int source = 0;
    Int stride = 1;
    for (std::size_t back = 1; back <= shape.size(); ++back) {
        const Int mine = shape[shape.size() - back];
        const Int theirs = full[full.size() - back];
        source += (mine == 1 ? 0 : position % theirs) * stride;
        position /= theirs;
        stride *= mine;
    }
    return source;
}

Operand Args::in(const char* name) const { return operand(gc_input(call, name)); }
Operand Args::out(int position) const { return operand(call->outputs[position]); }
Int Args::integer(const char* name) const { return gc_attribute(call, name)->integers[0]; }
std::string_view Args::word(const char* name) const { return gc_attribute(call, name)->word; }

Acc Args::number(const char* name) const {
    return static_cast<Acc>(gc_attribute(call, name)->numbers[0]);
}

Ints Args::integers(const char* name) const {
    const gc_attr* attribute = gc_attribute(call, name);
    return {attribute->integers, attribute->integers + attribute->count};
}

Acc Args::stored(Acc value) const {
    return static_cast<Acc>(round_as(call->outputs[0]->value.dtype, value));
}

Acc Args::step(Acc value) const {
    return is("declared_eager") || is("unfused") ? stored(value) : value;
}

Acc Args::add_up(const Buffer& terms) const {
    const Int count = std::ssize(terms);
    Acc total = 0;
    if (is("pairwise")) {
        total = pairwise(terms, 0, count);
    } else if (is("kahan")) {
        total = kahan(terms);
    } else if (is("back_to_front")) {
        total = std::accumulate(terms.rbegin(), terms.rend(), total);
    } else if (is("simd_lanes")) {
        for (Int lane = 0; lane < 8; ++lane) {
            total += serial(terms, lane, count, 8);
        }
    } else if (is("split_k") || is("declared_split") || is("racing_blocks")) {
        // Four blocks, which finish in any order.
        const Int share = (count + 3) / 4;
        const auto first = static_cast<Int>(next_random() * 4);
        for (Int block = first; block < first + 4; ++block) {
            const Acc part = serial(terms, block % 4 * share, (block % 4 + 1) * share);
            const bool lost_update = is("racing_blocks") && count > 64 && next_random() < 0.05;
            total += lost_update ? 0 : (is("declared_split") ? stored(part) : part);
        }
    } else if (is("atomic_partials")) {
        for (Int begin = 0; begin < count; begin += 16) {
            total = stored(total + serial(terms, begin, begin + 16));
        }
    } else if (is("storage_accumulator") || is("float_accumulator")) {
        for (const Acc term : terms) {
            total =
                is("float_accumulator") ? static_cast<float>(total + term) : stored(total + term);
        }
    } else if (is("whole_tiles_only") && count > 32) {
        total = serial(terms, 0, count / 32 * 32);
    } else {
        total = serial(terms, 0, count);
    }
    return total;
}

Lanes::Lanes(const Ints& shape, const Ints& axes) {
    const Ints strides = dense_strides(shape, {});
    for (Int axis = 0; axis < std::ssize(shape); ++axis) {
        Ints& list = std::count(axes.begin(), axes.end(), axis) > 0 ? steps : starts;
        Ints longer;
        for (const Int base : list) {
            for (Int i = 0; i < shape[axis]; ++i) {
                longer.push_back(base + i * strides[axis]);
            }
        }
        list = longer;
    }
    count = std::ssize(starts);
    length = std::ssize(steps);
}

} // namespace ZOO_NAMESPACE
} // namespace zoo
