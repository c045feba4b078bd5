#include "checker/oracle/precise/definition.hpp"

#include "base/core/grid.hpp"

namespace gradcheck {
namespace {

bool is_of_input(const Slot& slot) {
    return slot.kind == Slot::Kind::grad || slot.kind == Slot::Kind::grad2;
}

double operand_element(const Tensors& tensors, std::size_t operand, Index position) {
    return operand < tensors.size() && tensors[operand] ? tensors[operand].at(position) : 0;
}

/// Runs pieces in fp64 alone, to learn what they touch and cost.
class Rehearsal : public Terms {
  public:
    /// Thrown to leave a piece that has already cost too much.
    struct TooDear {};

    Rehearsal(const Call& call, const Frame& frame, Index most)
        : call_(&call), frame_(&frame), most_(most) {}

    /// Watches for the element of this slot.
    void watch(const Slot& slot, Index position) {
        slot_ = &slot;
        position_ = position;
    }

    /// Returns whether the piece touched the watched element.
    bool run(const Shape& piece) {
        touched_ = false;
        call_->definition->define(*call_, piece, *this);
        count_access();
        return touched_;
    }

    [[nodiscard]] Index cost() const { return tape_.cost() + accesses_ / 2; }

    Real read(std::size_t input, Index position) override {
        note(true, input, position);
        return frame_->inputs[input].at(position);
    }

    void add(std::size_t output, Index position, Real /*term*/) override {
        note(false, output, position);
    }

  private:
    void note(bool is_input, std::size_t operand, Index position) {
        touched_ = touched_ || (position == position_ && operand == slot_->operand &&
                                is_input == is_of_input(*slot_));
        count_access();
    }

    void count_access() {
        ++accesses_;
        if (cost() > most_) {
            throw TooDear{};
        }
    }

    const Call* call_;
    const Frame* frame_;
    Index most_;
    const Slot* slot_ = nullptr;
    Index position_ = -1;
    bool touched_ = false;
    Index accesses_ = 0;
    Tape tape_{Tape::Mode::dry};
};

/// A graph is one piece that allocates all its values, so it is turned down by its size first.
bool is_too_large(const Call& call, Index most) {
    Index elements = 0;
    for (const Node& node : call.nodes) {
        for (const Operand& output : node.call.outputs) {
            elements += element_count(output.shape);
        }
    }
    return elements > most;
}

} // namespace

std::optional<Index> definition_cost(const Call& call, const Frame& frame, Index most) {
    const Shape grid = call.definition->pieces(call);
    if (element_count(grid) > most || is_too_large(call, most)) {
        return std::nullopt;
    }
    Rehearsal rehearsal(call, frame, most);
    try {
        for_each_point(grid, [&](const Shape& piece) { rehearsal.run(piece); });
    } catch (const Rehearsal::TooDear&) {
        return std::nullopt;
    }
    return rehearsal.cost();
}

Definition::Definition(const Call& call, const Frame& frame)
    : call_(&call), frame_(&frame), inputs_(frame.inputs.size()), outputs_(call.outputs.size()) {}

Real Definition::read(std::size_t input, Index position) {
    if (input >= call_->inputs.size() || !call_->inputs[input].differentiated) {
        return frame_->inputs[input].at(position);
    }
    const auto [found, is_new] = inputs_[input].try_emplace(position);
    if (is_new) {
        const double direction = operand_element(frame_->directions, input, position);
        found->second = tape_.variable(
            {frame_->inputs[input].at(position), step_ == 0 ? 0 : step_ * direction}, direction);
    }
    return found->second;
}

void Definition::add(std::size_t output, Index position, Real term) {
    const auto [found, is_new] = outputs_[output].try_emplace(position);
    if (is_new) {
        found->second = tape_.variable(0, 0);
    }
    tape_.add_to(found->second, term);
    tape_.seed(term, operand_element(frame_->grad_outputs, output, position));
}

void Definition::evaluate(const Shape& piece) {
    call_->definition->define(*call_, piece, *this);
    tape_.finish_piece();
}

void Definition::evaluate_all() {
    for_each_point(call_->definition->pieces(*call_),
                   [this](const Shape& piece) { evaluate(piece); });
}

DoubleDouble Definition::element(const Slot& slot, Index position) const {
    const auto& numbers = (is_of_input(slot) ? inputs_ : outputs_)[slot.operand];
    const auto found = numbers.find(position);
    if (found == numbers.end()) {
        return 0;
    }
    const auto part = slot.order == 2 ? Tape::Part::tangent : Tape::Part::value;
    return is_of_input(slot) ? tape_.gradient(found->second, part)
                             : tape_.evaluate(found->second, part);
}

std::optional<DoubleDouble> define_element(const Call& call, const Frame& frame, const Slot& slot,
                                           Index position, Index most) {
    // A rehearsal is about this many times cheaper than the real thing.
    constexpr Index search_factor = 8;
    const Op& op = *call.definition;
    const Shape hint = is_of_input(slot) ? op.readers(call, {slot.operand, position})
                                         : op.writers(call, slot.operand, position);
    if (is_too_large(call, most)) {
        return std::nullopt;
    }
    std::vector<Shape> pieces;
    try {
        Rehearsal rehearsal(call, frame, most * search_factor);
        rehearsal.watch(slot, position);
        Index cost = 0;
        const bool affordable = visit_grid(op.pieces(call), hint, [&](const Shape& piece) {
            const Index before = rehearsal.cost();
            if (rehearsal.run(piece)) {
                pieces.push_back(piece);
                cost += rehearsal.cost() - before;
            }
            return cost <= most;
        });
        if (!affordable) {
            return std::nullopt;
        }
    } catch (const Rehearsal::TooDear&) {
        return std::nullopt;
    }
    Definition definition(call, frame);
    for (const Shape& piece : pieces) {
        definition.evaluate(piece);
    }
    return definition.element(slot, position);
}

} // namespace gradcheck
