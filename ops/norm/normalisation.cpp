#include "ops/common/lanes.hpp"
#include "ops/norm/standardised.hpp"

#include <gradcheck/rules.hpp>

#include <fmt/core.h>

namespace gradcheck {
namespace {

enum class Kind : std::uint8_t { layer, rms, group, batch };

/// For the kernels: x as [rows, channels, positions], with one row for each pair of statistics.
class NormRows {
  public:
    NormRows(const Call& call, Kind kind) : kind_(kind), shape_(call.shape("x")) {
        if (kind <= Kind::rms) {
            batch_ = element_count(std::span(shape_).first(shape_.size() - 1));
            rows_ = {batch_, shape_.back(), 1};
            return;
        }
        batch_ = shape_[0];
        positions_ = element_count(std::span(shape_).subspan(2));
        groups_ = kind == Kind::group ? call.attr("groups").integer() : shape_[1];
        rows_ = kind == Kind::group ? Shape{batch_ * groups_, shape_[1] / groups_, positions_}
                                    : Shape{groups_, 1, batch_ * positions_};
    }

    [[nodiscard]] Array rows(const Array& a) const {
        return reshape(kind_ == Kind::batch
                           ? permute(reshape(a, {batch_, groups_, positions_}), {1, 0, 2})
                           : a,
                       rows_);
    }

    [[nodiscard]] Array restore(const Array& a) const {
        return reshape(kind_ == Kind::batch
                           ? permute(reshape(a, {groups_, batch_, positions_}), {1, 0, 2})
                           : a,
                       shape_);
    }

    /// A weight or a bias, shaped to broadcast over the rows.
    [[nodiscard]] Array parameter(const Array& a) const {
        if (kind_ != Kind::group) {
            return reshape(a, {groups_, rows_[1], 1});
        }
        return reshape(broadcast_to(a, {batch_, shape_[1]}), {rows_[0], rows_[1], 1});
    }

    /// The adjoint of `parameter`, for terms of each element or of each row and channel.
    [[nodiscard]] Array parameter_gradient(const Array& terms) const {
        if (!terms) {
            return terms;
        }
        const Index channels = groups_ * rows_[1];
        return reshape(
            sum(reshape(terms, {kind_ == Kind::batch ? 1 : batch_, channels, terms.size(2)}),
                {0, 2}),
            {channels});
    }

  private:
    Kind kind_;
    Shape shape_;
    Shape rows_;
    Index batch_ = 1;
    Index groups_ = 1;
    Index positions_ = 1;
};

class Normalisation : public Op {
  public:
    Normalisation(const char* name, const char* summary, Kind kind)
        : Op(describe(name, summary, kind)), kind_(kind) {}

    void resolve(Call& call) const override {
        require_rank(call, "x", kind_ <= Kind::rms ? 1 : 2);
        const Shape& shape = call.shape("x");
        const Index channels = shape[channel_axis(call)];
        require_shape(call, "weight", {channels});
        require_shape(call, "bias", {channels});
        number_within(call, "eps", 0);
        if (kind_ == Kind::group && call.attr("groups").integer() < 1) {
            refuse_value(call, "groups", "at least 1");
        }
        if (kind_ == Kind::group && channels % call.attr("groups").integer() != 0) {
            refuse_shape(
                call, "x",
                fmt::format("channels that divide into {} groups", call.attr("groups").integer()));
        }
        add_output(call, shape);
    }

    [[nodiscard]] Shape pieces(const Call& call) const override { return {lanes_of(call).count()}; }

    void define(const Call& call, const Shape& piece, Terms& terms) const override {
        const Lanes lanes = lanes_of(call);
        const auto n = static_cast<double>(lanes.length());
        const auto x = [&](Index j) { return terms.read(0, lanes.position(piece[0], j)); };
        Real total;
        for (Index j = 0; j < lanes.length() && kind_ != Kind::rms; ++j) {
            total += x(j);
        }
        const Real mean = total / n;
        Real squares;
        for (Index j = 0; j < lanes.length(); ++j) {
            const Real deviation = x(j) - mean;
            squares += deviation * deviation;
        }
        const Real scale = 1 / sqrt(squares / n + call.attr("eps").number());
        const auto weight = call.find_input("weight");
        const auto bias = call.find_input("bias");
        for (Index j = 0; j < lanes.length(); ++j) {
            const Index position = lanes.position(piece[0], j);
            const Index channel = unravel(position, call.shape("x"))[channel_axis(call)];
            const Real y = (x(j) - mean) * scale;
            terms.add(0, position, weight ? y * terms.read(*weight, channel) : y);
            if (bias) {
                terms.add(0, position, terms.read(*bias, channel));
            }
        }
    }

    [[nodiscard]] Shape readers(const Call& call, Place input) const override {
        return input.input == 0       ? writers(call, 0, input.position)
               : kind_ == Kind::batch ? Shape{input.position}
                                      : Shape{};
    }

    [[nodiscard]] Shape writers(const Call& call, std::size_t /*output*/,
                                Index position) const override {
        return {lanes_of(call).lane_of(position)};
    }

    [[nodiscard]] Arrays forward(const Call& call, const Named& in) const override {
        const NormRows layout(call, kind_);
        const Arrays y = by_rows(
            {layout.rows(in["x"]), layout.parameter(in["weight"]), layout.parameter(in["bias"])},
            [&](const Arrays& block) {
                return Arrays{standardised(call, block[0], false).affine(block[1], block[2])};
            });
        return {layout.restore(y[0])};
    }

    [[nodiscard]] Named backward(const Call& call, const Named& in,
                                 const Arrays& gy) const override {
        const NormRows layout(call, kind_);
        const Array g = layout.rows(gy[0]);
        const Array bias = call.wants("bias") ? layout.parameter_gradient(g) : Array();
        const Arrays results = by_rows(
            {layout.rows(in["x"]), g, layout.parameter(in["weight"])}, [&](const Arrays& block) {
                const Standardised x = standardised(call, block[0], true);
                return Arrays{call.wants("x")
                                  ? x.jacobian_times(saved(weighted(block[1], block[2])))
                                  : Array(),
                              call.wants("weight") ? x.correlation(block[1], {2}) : Array()};
            });
        return {call,
                {{"x", layout.restore(results[0])},
                 {"weight", layout.parameter_gradient(results[1])},
                 {"bias", bias}}};
    }

    [[nodiscard]] SecondOrder double_backward(const Call& call, const Named& in, const Arrays& gy,
                                              const Named& v) const override {
        const NormRows layout(call, kind_);
        const Arrays operands{layout.rows(in["x"]),          layout.rows(gy[0]),
                              layout.rows(v["x"]),           layout.parameter(in["weight"]),
                              layout.parameter(v["weight"]), layout.parameter(v["bias"])};
        const Arrays results = by_rows(operands, [&](const Arrays& block) {
            const Standardised x = standardised(call, block[0], true);
            const Array& g = block[1];
            const Array& weight = block[3];
            const Array tangent = x.jacobian_times(block[2]);
            const Array jvp = weighted(saved(tangent), weight) + x.value() * block[4] + block[5];
            return Arrays{x.jacobian_times(saved(g * block[4])) +
                              x.second_order(saved(weighted(g, weight)), block[2], tangent),
                          call.wants("weight") ? dot(g, saved(tangent), {2}) : Array(),
                          broadcast_to(jvp, g.shape())};
        });
        return {{call,
                 {{"x", layout.restore(results[0])},
                  {"weight", layout.parameter_gradient(results[1])}}},
                {layout.restore(results[2])}};
    }

  private:
    static OpInfo describe(const char* name, const char* summary, Kind kind) {
        OpInfo info{name, "norm", summary, {{"x"}, {.name = "weight", .optional = true}}};
        if (kind != Kind::rms) {
            info.inputs.push_back({.name = "bias", .optional = true, .addend = true});
        }
        if (kind == Kind::group) {
            info.attributes.push_back({"groups",
                                       Attribute::Type::integer,
                                       {},
                                       "Sets of channels that share statistics.",
                                       true});
        }
        info.attributes.push_back({"eps", Attribute::Type::number, kind == Kind::rms ? 1e-6 : 1e-5,
                                   "Added under the square root."});
        return info;
    }

    [[nodiscard]] std::size_t channel_axis(const Call& call) const {
        return kind_ <= Kind::rms ? call.shape("x").size() - 1 : 1;
    }

    /// The elements that share statistics.
    [[nodiscard]] Lanes lanes_of(const Call& call) const {
        const Shape& shape = call.shape("x");
        if (kind_ <= Kind::rms) {
            return {shape, {std::ssize(shape) - 1}};
        }
        const Index positions = element_count(std::span(shape).subspan(2));
        if (kind_ == Kind::batch) {
            return {{shape[0], shape[1], positions}, {0, 2}};
        }
        const Index groups = call.attr("groups").integer();
        return {{shape[0], groups, shape[1] / groups * positions}, {2}};
    }

    [[nodiscard]] Standardised standardised(const Call& call, const Array& x, bool kept) const {
        return {x, call.attr("eps").number(), kind_ != Kind::rms, kept};
    }

    static Array weighted(const Array& a, const Array& weight) { return weight ? a * weight : a; }

    Kind kind_;
};

const Registered<Normalisation>
    layer_norm("layer_norm", "`(x - mean) / sqrt(var + eps) * weight + bias` over the last axis.",
               Kind::layer);
const Registered<Normalisation>
    rms_norm("rms_norm", "`x / sqrt(mean(x^2) + eps) * weight` over the last axis.", Kind::rms);
const Registered<Normalisation>
    group_norm("group_norm",
               "As `layer_norm`, over each sample's groups of channels; channels are axis 1.",
               Kind::group);
const Registered<Normalisation>
    batch_norm("batch_norm",
               "As `layer_norm`, over all of the batch for each channel; channels are axis 1.",
               Kind::batch);

} // namespace
} // namespace gradcheck
