#include "devices/plugin/call_view.hpp"

#include "base/core/frame_lists.hpp"
#include "base/core/layout.hpp"

namespace gradcheck {
namespace {

static_assert(GC_FP64 == static_cast<int>(DType::fp64) &&
              GC_FP32 == static_cast<int>(DType::fp32) &&
              GC_FP16 == static_cast<int>(DType::fp16) && GC_BF16 == static_cast<int>(DType::bf16));
static_assert(GC_ATTRIBUTE == static_cast<int>(Operand::Role::attribute) &&
              GC_AUXILIARY == static_cast<int>(Operand::Role::auxiliary));
static_assert(GC_OVERFLOW_EITHER == static_cast<int>(Overflow::either) &&
              GC_OVERFLOW_NAN == static_cast<int>(Overflow::nan) &&
              GC_OVERFLOW_SATURATE == static_cast<int>(Overflow::saturate));
static_assert(GC_MAX_RANK == max_rank);

DLDataType to_dlpack(DType dtype) {
    const auto bits = static_cast<std::uint8_t>(8 * byte_size(dtype));
    switch (dtype) {
    case DType::bf16: return {kDLBfloat, bits, 1};
    case DType::e4m3: return {GC_DL_E4M3, bits, 1};
    case DType::e5m2: return {GC_DL_E5M2, bits, 1};
    case DType::boolean: return {kDLBool, bits, 1};
    case DType::int32:
    case DType::int64: return {kDLInt, bits, 1};
    default: return {kDLFloat, bits, 1};
    }
}

void flatten(const Value& value, std::vector<double>& numbers, Shape& integers) {
    if (value.is<Value::List>()) {
        for (const Value& item : value.list()) {
            flatten(item, numbers, integers);
        }
    } else if (value.is<double>()) {
        numbers.push_back(value.number());
    } else if (value.is<Index>() || value.is<bool>()) {
        integers.push_back(value.is<bool>() ? Index{value.flag()} : value.integer());
        numbers.push_back(static_cast<double>(integers.back()));
    }
}

} // namespace

CallView::CallView(Call call, DLDevice device) : call_(std::move(call)) {
    for (const Operand& input : call_.inputs) {
        inputs_.push_back(add(input, true, device));
    }
    for (const Operand& output : call_.outputs) {
        outputs_.push_back(add(output, false, device));
    }
    for (const auto& [name, value] : call_.attrs) {
        attrs_.push_back(add(name, value));
    }
    view_ = {.struct_size = sizeof(gc_call),
             .op = call_.op.c_str(),
             .dtype = static_cast<std::int32_t>(call_.dtype),
             .order = call_.order,
             .operand_bits = call_.operand_bits,
             .input_count = inputs_.size(),
             .inputs = inputs_.data(),
             .output_count = outputs_.size(),
             .outputs = outputs_.data(),
             .attr_count = attrs_.size(),
             .attrs = attrs_.data(),
             .fp8_overflow = static_cast<std::int64_t>(call_.fp8_overflow)};
}

DLTensor& CallView::tensor(std::size_t list, std::size_t position) {
    // In the order of `frame_lists`.
    static constexpr std::array<DLTensor gc_operand::*, frame_lists.size()> fields{
        &gc_operand::value,   &gc_operand::value, &gc_operand::grad,   &gc_operand::grad,
        &gc_operand::tangent, &gc_operand::grad2, &gc_operand::tangent};
    const bool is_input = frame_lists.at(list).operands == &Call::inputs;
    return operand_views_.at(position + (is_input ? 0 : inputs_.size())).operand.*fields.at(list);
}

const gc_operand* CallView::add(const Operand& operand, bool is_input, DLDevice device) {
    OperandView& view = operand_views_.emplace_back();
    view.shape = operand.shape;
    const auto tensor = [&](Shape& strides, bool is_read) {
        strides = lay_out(operand.shape, is_read ? operand.memory : Memory{}).strides;
        return DLTensor{.device = device,
                        .ndim = static_cast<std::int32_t>(view.shape.size()),
                        .dtype = to_dlpack(operand.dtype),
                        .shape = view.shape.data(),
                        .strides = strides.data()};
    };
    view.operand = {.struct_size = sizeof(gc_operand),
                    .name = operand.name.c_str(),
                    .port = operand.port.c_str(),
                    .role = static_cast<std::int32_t>(operand.role),
                    .differentiated = operand.differentiated ? 1 : 0,
                    .value = tensor(view.strides[0], is_input),
                    .grad = tensor(view.strides[1], !is_input),
                    .tangent = tensor(view.strides[2], is_input),
                    .grad2 = tensor(view.strides[3], false)};
    return &view.operand;
}

const gc_attr* CallView::add(const std::string& name, const Value& value) {
    AttrView& view = attr_views_.emplace_back();
    flatten(value, view.numbers, view.integers);
    const bool whole = view.integers.size() == view.numbers.size();
    view.attr = {.struct_size = sizeof(gc_attr),
                 .name = name.c_str(),
                 .word = value.is<std::string>() ? value.word().c_str() : nullptr,
                 .count = view.numbers.size(),
                 .numbers = view.numbers.data(),
                 .integers = whole ? view.integers.data() : nullptr};
    return &view.attr;
}

} // namespace gradcheck
