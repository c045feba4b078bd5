#pragma once

#include <gradcheck/call.hpp>
#include <gradcheck/plugin.h>

#include <array>
#include <deque>
#include <vector>

namespace gradcheck {

/// A Call as the C interface spells it. Its tensors start with the strides that the call asks for,
/// and no data.
class CallView {
  public:
    CallView(Call call, DLDevice device);
    CallView(const CallView&) = delete;
    CallView& operator=(const CallView&) = delete;

    [[nodiscard]] gc_call* get() { return &view_; }

    /// The tensor that stands for this position of this entry of `frame_lists`.
    [[nodiscard]] DLTensor& tensor(std::size_t list, std::size_t position);

  private:
    struct OperandView {
        gc_operand operand;
        Shape shape;
        std::array<Shape, 4> strides;
    };

    struct AttrView {
        gc_attr attr;
        std::vector<double> numbers;
        Shape integers;
    };

    const gc_operand* add(const Operand& operand, bool is_input, DLDevice device);
    const gc_attr* add(const std::string& name, const Value& value);

    Call call_;
    std::deque<OperandView> operand_views_; ///< The inputs, then the outputs.
    std::deque<AttrView> attr_views_;
    std::vector<const gc_operand*> inputs_;
    std::vector<const gc_operand*> outputs_;
    std::vector<const gc_attr*> attrs_;
    gc_call view_{};
};

} // namespace gradcheck
