// Shapes and attributes: runs a recipe with sizes that suit the aim.

#include "checker/explore/generator.hpp"

#include "checker/data/resize.hpp"
#include "checker/explore/dice.hpp"
#include "checker/explore/operands.hpp"

#include <gradcheck/op.hpp>

#include <algorithm>
#include <cmath>

namespace gradcheck::exploring {
namespace {

/// Builds the case that a recipe describes. The same stream gives the same choices.
class Draft final : public Sketch {
  public:
    Draft(const Source& source, const Throw& roll, Shape sizes)
        : source_(source), op_(find_op(source.base.op)), roll_(roll), sizes_(std::move(sizes)),
          dice_(substream(roll.stream, "choices")), spec_(source.base) {
        spec_.inputs = source.fixed;
        if (op_ && source.base.inputs.empty()) {
            choose_flags_and_words();
        }
        source.recipe(*this);
        std::erase_if(spec_.attrs, [](const auto& entry) { return entry.second.is_null(); });
    }

    Index size(Index least) override {
        const std::size_t position = sizes_asked_++;
        return std::max(least, position < sizes_.size() ? sizes_[position] : 2);
    }

    Index choice(Index count) override {
        const bool plain = dice_.chance(roll_.plainness);
        const Index drawn = dice_.below(std::max<Index>(count, 1));
        return plain ? 0 : drawn;
    }

    void input(const std::string& name, Shape shape, std::optional<Values> values) override {
        Input added{name};
        TensorSpec tensor;
        if (const Input* example = find_named(source_.base.inputs, name)) {
            const Input* own = find_named(spec_.inputs, name);
            added.is_list = example->is_list;
            tensor = example->tensors.at(own == nullptr ? 0 : own->tensors.size());
            tensor = drawn_like(tensor);
        } else if (const Port* port = op_ ? find_named(op_->info().inputs, name) : nullptr) {
            const bool has_scores = values && values->score_axis && roll_.aim == Aim::masks;
            if (port->optional && dice_.chance(roll_.aim == Aim::subsets ? 0.5 : 0.3) &&
                !has_scores) {
                return;
            }
            added.is_list = port->list;
            tensor.dtype = dtype_for(*port);
        }
        tensor.shape = std::move(shape);
        if (spec_.inputs.empty() || spec_.inputs.back().name != name) {
            spec_.inputs.push_back(added);
        }
        spec_.inputs.back().tensors.push_back(std::move(tensor));
        if (values) {
            values_[name] = *values;
        }
    }

    void attribute(const std::string& name, Value value) override {
        spec_.attrs[name] = std::move(value);
    }

    [[nodiscard]] const Case& spec() const { return spec_; }
    [[nodiscard]] const std::map<std::string, Values>& values() const { return values_; }
    [[nodiscard]] Index sizes_asked() const { return static_cast<Index>(sizes_asked_); }

  private:
    template <class T>
    static const T* find_named(const std::vector<T>& all, const std::string& name) {
        const auto found =
            std::find_if(all.begin(), all.end(), [&](const T& it) { return it.name == name; });
        return found == all.end() ? nullptr : &*found;
    }

    std::optional<DType> dtype_for(const Port& port) {
        switch (port.type) {
        case Port::Type::integer: return choice(3) == 2 ? DType::int32 : DType::int64;
        case Port::Type::boolean: return DType::boolean;
        case Port::Type::floating_or_boolean:
            return dice_.chance(0.4) ? std::optional(DType::boolean) : std::nullopt;
        default: return std::nullopt;
        }
    }

    void choose_flags_and_words() {
        for (const Attribute& known : op_->info().attributes) {
            if (known.type == Attribute::Type::flag) {
                const bool usual = known.fallback.is<bool>() && known.fallback.flag();
                attribute(known.name, flag()           ? Value(!usual)
                                      : known.required ? Value(usual)
                                                       : Value());
            } else if (known.type == Attribute::Type::word) {
                attribute(known.name, known.words[choice(std::ssize(known.words))]);
            }
        }
    }

    const Source& source_;
    std::shared_ptr<const Op> op_;
    const Throw& roll_;
    Shape sizes_;
    std::size_t sizes_asked_ = 0;
    Dice dice_;
    Case spec_;
    std::map<std::string, Values> values_;
};

/// 2^k and its neighbours, 1.5 * 2^k, or a prime. The larger ones come in later turns.
Index tile_edge(Dice& dice, Index turn) {
    const Index tile = Index{8} << dice.below(turn < 8 ? 4 : dice.chance(0.8) ? 6 : 9);
    return dice.pick<Index>({tile + 1, tile + 1, tile - 1, tile, tile * 3 / 2, tile * 2 + 3,
                             dice.pick<Index>({11, 13, 19, 37, 67, 101, 131, 263})});
}

/// The sizes that the aim is about. The others are left at -1.
Shape aimed_sizes(const Throw& roll, Index count, Dice& dice) {
    Shape sizes(count, -1);
    if (count == 0) {
        return sizes;
    }
    Index& focus = sizes[count - 1 - roll.turn % count];
    const auto spread = [&](double total, double share) {
        std::vector<Index*> chosen{&focus};
        for (Index& size : sizes) {
            if (&size != &focus && dice.chance(share)) {
                chosen.push_back(&size);
            }
        }
        for (Index* size : chosen) {
            *size = std::lround(std::pow(total, 1.0 / static_cast<double>(chosen.size()))) +
                    dice.below(3);
        }
    };
    switch (roll.aim) {
    case Aim::tiles:
        for (Index& size : sizes) {
            size = &size == &focus || dice.chance(0.2) ? tile_edge(dice, roll.turn) : size;
        }
        break;
    case Aim::ones:
        for (Index& size : sizes) {
            size = &size == &focus || dice.chance(0.3) ? 1 : size;
        }
        break;
    case Aim::alignment:
        for (Index& size : sizes) {
            size =
                &size == &focus || dice.chance(0.5) ? dice.pick<Index>({4, 8, 16, 32, 64}) : size;
        }
        break;
    case Aim::empty: focus = 0; break;
    case Aim::long_sums:
    case Aim::huge_sums: {
        // Compilers differ in which of two arguments they would draw first.
        const double share = dice.pick({0.0, 0.0, 0.5});
        const bool huge = roll.aim == Aim::huge_sums;
        spread(huge ? dice.pick({70000, 70000, 140000}) : dice.pick({4096, 6000}), share);
        break;
    }
    case Aim::bulk: spread(dice.pick({2000, 8000}), 0.7); break;
    case Aim::attributes:
        // Axes that are mixed up pass every check of shapes if their sizes are equal.
        if (dice.chance(0.25)) {
            const Index same = dice.pick({2, 3, 4});
            for (Index& size : sizes) {
                size = dice.chance(0.8) ? same : size;
            }
        }
        break;
    case Aim::subsets:
    case Aim::repeats: break;
    case Aim::layouts: focus = dice.chance(0.25) ? tile_edge(dice, 0) : -1; break;
    case Aim::masks: focus = dice.pick<Index>({40, 70, 150, 300, 1100}); break;
    default: focus = dice.pick<Index>({-1, 17, 37, 67, 131});
    }
    return sizes;
}

/// Small sizes, distinct as far as they go, and none above `most`.
Shape with_the_rest(Shape sizes, Index most, Dice& dice) {
    Shape small;
    for (Index& size : sizes) {
        if (size >= 0) {
            continue;
        }
        if (small.empty()) {
            for (Index next = most > 3 ? 2 : 1; next <= most; ++next) {
                small.push_back(next);
            }
            dice.shuffle(small);
        }
        size = small.back();
        small.pop_back();
    }
    return sizes;
}

double most_work(Aim aim) {
    switch (aim) {
    case Aim::huge_sums: return 1.2e6;
    case Aim::long_sums: return 1e5;
    case Aim::bulk:
    case Aim::masks:
    case Aim::tiles: return 6e4;
    default: return 1e4;
    }
}

} // namespace

std::optional<Case> generate(const Source& source, const Throw& roll) {
    Dice dice(roll.stream);
    const Shape aimed = aimed_sizes(roll, Draft(source, roll, {}).sizes_asked(), dice);
    const bool is_long = roll.aim == Aim::long_sums || roll.aim == Aim::huge_sums;
    for (const Index most : {7, 5, 3, 2, 1}) {
        if (is_long && most > (roll.aim == Aim::long_sums ? 3 : 2)) {
            continue;
        }
        const Draft draft(source, roll, with_the_rest(aimed, most, dice));
        const std::optional<Call> call = try_resolve(draft.spec(), roll.dtype);
        if (call && work_of(*call) <= most_work(roll.aim)) {
            Case spec = draft.spec();
            spec.dtypes = {roll.dtype};
            const bool aimed_well = dress_operands(spec, *call, draft.values(), roll, dice);
            return aimed_well && try_resolve(spec, roll.dtype) ? std::optional(spec) : std::nullopt;
        }
    }
    return std::nullopt;
}

} // namespace gradcheck::exploring
