// Shapes and attributes: runs a recipe with sizes that suit the aim.

#include "checker/explore/generator.hpp"

#include "checker/data/resize.hpp"
#include "checker/explore/operands.hpp"
#include "checker/explore/rng.hpp"

#include <gradcheck/op.hpp>

#include <algorithm>
#include <cmath>

namespace gradcheck::exploring {
namespace {

/// Builds the case that a recipe describes. The same stream gives the same choices.
class CaseBuilder final : public Sketch {
  public:
    CaseBuilder(const Source& source, const Attempt& attempt, Shape sizes)
        : source_(source), op_(find_op(source.base.op)), attempt_(attempt),
          sizes_(std::move(sizes)), rng_(substream(attempt.stream, "choices")), spec_(source.base) {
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
        const bool plain = rng_.chance(attempt_.plainness);
        const Index chosen = rng_.below(std::max<Index>(count, 1));
        return plain ? 0 : chosen;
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
            const bool has_scores = values && values->score_axis && attempt_.aim == Aim::masks;
            if (port->optional && rng_.chance(attempt_.aim == Aim::subsets ? 0.5 : 0.3) &&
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
            return rng_.chance(0.4) ? std::optional(DType::boolean) : std::nullopt;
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
    const Attempt& attempt_;
    Shape sizes_;
    std::size_t sizes_asked_ = 0;
    Rng rng_;
    Case spec_;
    std::map<std::string, Values> values_;
};

/// 2^k and its neighbours, 1.5 * 2^k, or a prime. The larger ones come in later turns.
Index tile_edge(Rng& rng, Index turn) {
    const Index tile = Index{8} << rng.below(turn < 8 ? 4 : rng.chance(0.8) ? 6 : 9);
    return rng.pick<Index>({tile + 1, tile + 1, tile - 1, tile, tile * 3 / 2, tile * 2 + 3,
                            rng.pick<Index>({11, 13, 19, 37, 67, 101, 131, 263})});
}

/// The sizes that the aim is about. The others are left at -1.
Shape aimed_sizes(const Attempt& attempt, Index count, Rng& rng) {
    Shape sizes(count, -1);
    if (count == 0) {
        return sizes;
    }
    Index& focus = sizes[count - 1 - attempt.turn % count];
    const auto spread = [&](double total, double share) {
        std::vector<Index*> chosen{&focus};
        for (Index& size : sizes) {
            if (&size != &focus && rng.chance(share)) {
                chosen.push_back(&size);
            }
        }
        for (Index* size : chosen) {
            *size = std::lround(std::pow(total, 1.0 / static_cast<double>(chosen.size()))) +
                    rng.below(3);
        }
    };
    switch (attempt.aim) {
    case Aim::tiles:
        for (Index& size : sizes) {
            size = &size == &focus || rng.chance(0.2) ? tile_edge(rng, attempt.turn) : size;
        }
        break;
    case Aim::ones:
        for (Index& size : sizes) {
            size = &size == &focus || rng.chance(0.3) ? 1 : size;
        }
        break;
    case Aim::alignment:
        for (Index& size : sizes) {
            size = &size == &focus || rng.chance(0.5) ? rng.pick<Index>({4, 8, 16, 32, 64}) : size;
        }
        break;
    case Aim::empty: focus = 0; break;
    case Aim::long_sums:
    case Aim::huge_sums: {
        // Compilers differ in which of two arguments they would evaluate first.
        const double share = rng.pick({0.0, 0.0, 0.5});
        const bool huge = attempt.aim == Aim::huge_sums;
        spread(huge ? rng.pick({70000, 70000, 140000}) : rng.pick({4096, 6000}), share);
        break;
    }
    case Aim::bulk: spread(rng.pick({2000, 8000}), 0.7); break;
    case Aim::attributes:
        // Axes that are mixed up pass every check of shapes if their sizes are equal.
        if (rng.chance(0.25)) {
            const Index same = rng.pick({2, 3, 4});
            for (Index& size : sizes) {
                size = rng.chance(0.8) ? same : size;
            }
        }
        break;
    case Aim::subsets:
    case Aim::repeats: break;
    case Aim::layouts: focus = rng.chance(0.25) ? tile_edge(rng, 0) : -1; break;
    case Aim::masks: focus = rng.pick<Index>({40, 70, 150, 300, 1100}); break;
    default: focus = rng.pick<Index>({-1, 17, 37, 67, 131});
    }
    return sizes;
}

/// Small sizes, distinct as far as they go, and none above `most`.
Shape with_the_rest(Shape sizes, Index most, Rng& rng) {
    Shape small;
    for (Index& size : sizes) {
        if (size >= 0) {
            continue;
        }
        if (small.empty()) {
            for (Index next = most > 3 ? 2 : 1; next <= most; ++next) {
                small.push_back(next);
            }
            rng.shuffle(small);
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

std::optional<Case> generate(const Source& source, const Attempt& attempt) {
    Rng rng(attempt.stream);
    const Shape aimed = aimed_sizes(attempt, CaseBuilder(source, attempt, {}).sizes_asked(), rng);
    const bool is_long = attempt.aim == Aim::long_sums || attempt.aim == Aim::huge_sums;
    for (const Index most : {7, 5, 3, 2, 1}) {
        if (is_long && most > (attempt.aim == Aim::long_sums ? 3 : 2)) {
            continue;
        }
        const CaseBuilder built(source, attempt, with_the_rest(aimed, most, rng));
        const std::optional<Call> call = try_resolve(built.spec(), attempt.dtype);
        if (call && work_of(*call) - source.held_work <= most_work(attempt.aim)) {
            Case spec = built.spec();
            spec.dtypes = {attempt.dtype};
            const bool aimed_well = choose_operands(spec, *call, built.values(), attempt, rng);
            return aimed_well && try_resolve(spec, attempt.dtype) ? std::optional(spec)
                                                                  : std::nullopt;
        }
    }
    return std::nullopt;
}

} // namespace gradcheck::exploring
