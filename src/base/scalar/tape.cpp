#include "base/scalar/tape.hpp"

#include <boost/math/constants/constants.hpp>
#include <boost/multiprecision/cpp_bin_float.hpp>

#include <deque>
#include <numbers>
#include <utility>

namespace gradcheck {
namespace {

using Wide = boost::multiprecision::cpp_bin_float_50;

/// Through an integer, which is several times faster than Boost's own conversion.
Wide widen(double x) {
    if (x == 0 || !is_finite(x)) {
        return x;
    }
    int exponent = 0;
    const auto significand = static_cast<long long>(std::frexp(x, &exponent) * 0x1p53);
    return ldexp(Wide(significand), exponent - 53);
}

DoubleDouble narrow(const Wide& x) {
    const auto high = x.convert_to<double>();
    return {high, is_finite(high) ? (x - widen(high)).convert_to<double>() : 0};
}

/// total += a b. A zero factor is a structural zero, which silences even an infinite partner.
void add_product(Wide& total, const Wide& a, const Wide& b) {
    if (!a.is_zero() && !b.is_zero()) {
        total += a * b;
    }
}

struct WideDual {
    Wide value;
    Wide tangent;

    void add(const WideDual& a) {
        value += a.value;
        tangent += a.tangent;
    }

    void add(const WideDual& a, const WideDual& b) {
        add_product(value, a.value, b.value);
        add_product(tangent, a.value, b.tangent);
        add_product(tangent, a.tangent, b.value);
    }
};

struct Entry {
    enum class Kind : std::uint8_t { leaf, sum, product, function };
    Kind kind = Kind::leaf;
    Entry* a = nullptr;
    Entry* b = nullptr; ///< Of a function: a leaf that holds its slope.
    WideDual number;
    WideDual adjoint;
};

/// f, f' and f'' at one point.
struct Jet {
    Wide value;
    Wide slope;
    Wide bend;
};

constexpr std::uint32_t variable_bit = 1U << 31U;
constexpr Index library_cost = 30;

thread_local Tape::State* current = nullptr;

} // namespace

struct Tape::State {
    bool dry = false;
    Index cost = 0;
    State* outer = nullptr;
    std::deque<Entry> variables;
    std::deque<Entry> entries;

    Entry& entry(Real x) {
        if (is_constant(x)) {
            return entries.emplace_back(Entry{.number = {widen(x.rounded()), 0}});
        }
        return (node(x) & variable_bit) != 0 ? variables[node(x) & ~variable_bit]
                                             : entries[node(x)];
    }

    Real push(double rounded, Entry added) {
        entries.push_back(std::move(added));
        return handle(rounded, static_cast<std::uint32_t>(entries.size() - 1));
    }
};

namespace {

template <class Derivatives> Real function(Real x, double rounded, Index cost, Derivatives jet_at) {
    current->cost += cost;
    if (current->dry) {
        return rounded;
    }
    Entry& argument = current->entry(x);
    const Jet jet = jet_at(argument.number.value);
    Entry& slope = current->entries.emplace_back(Entry{.number = {jet.slope, 0}});
    add_product(slope.number.tangent, jet.bend, argument.number.tangent);
    Entry result{Entry::Kind::function, &argument, &slope, {jet.value, 0}};
    add_product(result.number.tangent, jet.slope, argument.number.tangent);
    return current->push(rounded, std::move(result));
}

Wide unknown() { return std::numeric_limits<Wide>::quiet_NaN(); }

/// Boost's exponent is finite too; and its argument reduction runs out of digits.
Wide wide_exp(const Wide& x) { return abs(x) > 1e8 ? Wide(x > 0 ? infinity : 0) : exp(x); }
Wide wide_log(const Wide& x) { return x < 0 || isnan(x) ? unknown() : log(x); }
Wide wide_sin(const Wide& x) { return abs(x) < 1e15 ? sin(x) : unknown(); }
Wide wide_cos(const Wide& x) { return abs(x) < 1e15 ? cos(x) : unknown(); }

Wide wide_expm1(const Wide& x) { return abs(x) < 1e-17 ? x + x * x / 2 : wide_exp(x) - 1; }

/// erf x = 2/sqrt(pi) exp(-x^2) sum 2^n x^(2n+1) / (2n+1)!!. Past 11 it is 1 to 50 digits.
Wide wide_erf(const Wide& x, const Wide& slope) {
    if (abs(x) > 11) {
        return x > 0 ? 1 : -1;
    }
    const Wide ratio = 2 * x * x;
    Wide term = x;
    Wide total = x;
    for (int n = 3; abs(term) > ldexp(abs(total), -170); n += 2) {
        term = term * ratio / n;
        total += term;
    }
    return slope * total;
}

} // namespace

Tape::Tape(Mode mode) : state_(std::make_unique<State>()) {
    state_->dry = mode == Mode::dry;
    state_->outer = std::exchange(current, state_.get());
}

Tape::~Tape() { current = state_->outer; }

Real Tape::handle(double rounded, std::uint32_t node) {
    Real x(rounded);
    x.node_ = node;
    return x;
}

Real Tape::variable(DoubleDouble value, double direction) {
    // Subtracting keeps the sign of a zero.
    state_->variables.push_back(
        {.number = {widen(value.high) - widen(0 - value.low), widen(direction)}});
    return handle(value.high,
                  static_cast<std::uint32_t>(state_->variables.size() - 1) | variable_bit);
}

void Tape::add_to(Real total, Real term) {
    state_->entry(total).number.add(state_->entry(term).number);
}

DoubleDouble Tape::evaluate(Real x, Part part) const {
    const WideDual& number = state_->entry(x).number;
    return narrow(part == Part::value ? number.value : number.tangent);
}

void Tape::seed(Real x, double weight) { state_->entry(x).adjoint.value += widen(weight); }

void Tape::finish_piece() {
    for (auto& entries = state_->entries; !entries.empty(); entries.pop_back()) {
        const Entry& entry = entries.back();
        if (entry.kind == Entry::Kind::sum) {
            entry.a->adjoint.add(entry.adjoint);
            entry.b->adjoint.add(entry.adjoint);
        } else if (entry.kind != Entry::Kind::leaf) {
            entry.a->adjoint.add(entry.adjoint, entry.b->number);
        }
        if (entry.kind == Entry::Kind::product) {
            entry.b->adjoint.add(entry.adjoint, entry.a->number);
        }
    }
}

DoubleDouble Tape::gradient(Real variable, Part part) const {
    const WideDual& adjoint = state_->entry(variable).adjoint;
    return narrow(part == Part::value ? adjoint.value : adjoint.tangent);
}

Index Tape::cost() const { return state_->cost; }

Real Real::pi() {
    return function(0, std::numbers::pi, 1,
                    [](const Wide&) { return Jet{boost::math::constants::pi<Wide>(), 0, 0}; });
}

Real operator+(Real a, Real b) {
    const double rounded = a.rounded() + b.rounded();
    ++current->cost;
    if (current->dry) {
        return rounded;
    }
    Entry sum{Entry::Kind::sum, &current->entry(a), &current->entry(b)};
    sum.number = sum.a->number;
    sum.number.add(sum.b->number);
    return current->push(rounded, std::move(sum));
}

Real operator*(Real a, Real b) {
    const double rounded = a.rounded() * b.rounded();
    ++current->cost;
    if (current->dry) {
        return rounded;
    }
    Entry product{Entry::Kind::product, &current->entry(a), &current->entry(b)};
    product.number.value = product.a->number.value * product.b->number.value;
    add_product(product.number.tangent, product.a->number.value, product.b->number.tangent);
    add_product(product.number.tangent, product.a->number.tangent, product.b->number.value);
    return current->push(rounded, std::move(product));
}

Real operator-(Real a) { return a * -1; }

Real operator-(Real a, Real b) { return a + -b; }

Real operator/(Real a, Real b) {
    return a * function(b, 1 / b.rounded(), 3, [](const Wide& x) {
               const Wide y = 1 / x;
               return Jet{y, -y * y, 2 * y * y * y};
           });
}

std::partial_ordering operator<=>(Real a, Real b) {
    if (current->dry) {
        return a.rounded() <=> b.rounded();
    }
    const Wide& x = current->entry(a).number.value;
    const Wide& y = current->entry(b).number.value;
    return isnan(x) || isnan(y) ? std::partial_ordering::unordered : x.compare(y) <=> 0;
}

Real straight_through(Real x, double value) {
    return function(x, value, 1, [value](const Wide&) { return Jet{Wide(value), 1, 0}; });
}

Real exp(Real x) {
    return function(x, std::exp(x.rounded()), library_cost, [](const Wide& w) {
        const Wide y = wide_exp(w);
        return Jet{y, y, y};
    });
}

Real expm1(Real x) {
    return function(x, std::expm1(x.rounded()), 2 * library_cost, [](const Wide& w) {
        const Wide slope = wide_exp(w);
        return Jet{wide_expm1(w), slope, slope};
    });
}

Real log(Real x) {
    return function(x, std::log(x.rounded()), 2 * library_cost,
                    [](const Wide& w) { return Jet{wide_log(w), 1 / w, -1 / (w * w)}; });
}

Real log1p(Real x) {
    return function(x, std::log1p(x.rounded()), 2 * library_cost, [](const Wide& w) {
        const Wide slope = 1 / (1 + w);
        return Jet{abs(w) < 1e-17 ? w - w * w / 2 : wide_log(1 + w), slope, -slope * slope};
    });
}

Real sqrt(Real x) {
    return function(x, std::sqrt(x.rounded()), library_cost, [](const Wide& w) {
        const Wide y = w < 0 ? unknown() : sqrt(w);
        return Jet{y, 1 / (2 * y), -1 / (4 * y * w)};
    });
}

Real sin(Real x) {
    return function(x, std::sin(x.rounded()), 2 * library_cost, [](const Wide& w) {
        const Wide y = wide_sin(w);
        return Jet{y, wide_cos(w), -y};
    });
}

Real cos(Real x) {
    return function(x, std::cos(x.rounded()), 2 * library_cost, [](const Wide& w) {
        const Wide y = wide_cos(w);
        return Jet{y, -wide_sin(w), -y};
    });
}

Real tanh(Real x) {
    return function(x, std::tanh(x.rounded()), library_cost, [](const Wide& w) {
        const Wide m = wide_expm1(-2 * abs(w));
        const Wide y = (w < 0 ? m : -m) / (m + 2);
        return Jet{y, 1 - y * y, -2 * y * (1 - y * y)};
    });
}

Real erf(Real x) {
    return function(x, std::erf(x.rounded()), 2 * library_cost, [](const Wide& w) {
        const Wide slope = 2 * wide_exp(-w * w) / boost::math::constants::root_pi<Wide>();
        return Jet{wide_erf(w, slope), slope, slope.is_zero() ? slope : -2 * w * slope};
    });
}

Real pow(Real base, Real exponent) {
    if (base > 0) {
        return exp(exponent * log(base));
    }
    // At 0 the exponent has no effect. Below 0 the power has no derivative with respect to it.
    const double b = exponent.rounded();
    const Real power =
        function(base, std::pow(base.rounded(), b), library_cost, [b](const Wide& w) {
            const auto term = [&w](const Wide& factor, double n) -> Wide {
                if (factor.is_zero() || n == 0) {
                    return factor;
                }
                if (w.is_zero() || n != std::floor(n)) {
                    return factor * widen(std::pow(w.convert_to<double>(), n));
                }
                return (std::fmod(n, 2) == 0 ? factor : -factor) *
                       wide_exp(widen(n) * wide_log(-w));
            };
            return Jet{term(1, b), term(widen(b), b - 1), term(widen(b) * (widen(b) - 1), b - 2)};
        });
    const bool flat = base == 0 && b > 1;
    return power * function(exponent, 1, 1, [flat](const Wide&) {
               return Jet{1, flat ? 0 : unknown(), flat ? 0 : unknown()};
           });
}

} // namespace gradcheck
