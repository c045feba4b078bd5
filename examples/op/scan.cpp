// Adds an op from outside the library: the recurrence y[t] = a[t] y[t-1] + x[t] of gated RNNs and
// state-space models. No graph can express it, since its depth is the input's length.
//
//   c++ -std=c++20 scan.cpp $(pkg-config --cflags --libs gradcheck) -o scan && ./scan scan.json

#include <gradcheck/check.hpp>
#include <gradcheck/report.hpp>
#include <gradcheck/rules.hpp>
#include <gradcheck/spec.hpp>

#include <iostream>

using namespace gradcheck;

namespace {

/// Entry t of the result is entry t + shift of `rows`, or zero past either end.
Array shifted(const Array& rows, Index shift) {
    if (!rows) {
        return {};
    }
    Shape sources;
    for (Index t = 0; t < rows.size(1); ++t) {
        sources.push_back(t + shift < rows.size(1) ? t + shift : -1);
    }
    return take(rows, 1, sources);
}

/// The recurrence, forward in time or backward.
Array scan(const Array& a, const Array& x, bool backward = false) {
    if (!x || x.size() == 0) {
        return x;
    }
    Arrays columns(x.size(1));
    Array state;
    for (Index step = 0; step < x.size(1); ++step) {
        const Index t = backward ? x.size(1) - 1 - step : step;
        columns[t] = state = (slice(a, 1, t, 1) * state) + slice(x, 1, t, 1);
    }
    return concat(columns, 1);
}

/// The transpose of `scan` in x: g[t] = gy[t] + a[t+1] g[t+1].
Array adjoint(const Array& a, const Array& gy) { return scan(shifted(a, 1), gy, true); }

class Scan : public Op {
  public:
    Scan() : Op({"scan", "recurrent", "`y[t] = a[t] y[t-1] + x[t]` along rows.", {{"a"}, {"x"}}}) {}

    // The rules.
    void resolve(Call& call) const override {
        require_rank(call, "x", 2, 2);
        require_shape(call, "a", call.shape("x"));
        add_output(call, call.shape("x"));
    }

    // The definition, a row at a time. The oracle differentiates it, to confirm the kernels below.
    [[nodiscard]] Shape pieces(const Call& call) const override { return {call.shape("x")[0]}; }

    void define(const Call& call, const Shape& row, Terms& terms) const override {
        const Index length = call.shape("x")[1];
        Real y;
        for (Index at = row[0] * length; at < (row[0] + 1) * length; ++at) {
            y = (terms.read(0, at) * y) + terms.read(1, at);
            terms.add(0, at, y);
        }
    }

    // The analytic kernels, from which the error budgets follow. A device keeps y for its backward
    // pass, and may round it to storage: hence `saved`.
    [[nodiscard]] Arrays forward(const Call& /*call*/, const Named& in) const override {
        return {scan(in["a"], in["x"])};
    }

    [[nodiscard]] Named backward(const Call& call, const Named& in,
                                 const Arrays& gy) const override {
        const Array g = adjoint(in["a"], gy[0]);
        return {call, {{"a", g * shifted(saved(scan(in["a"], in["x"])), -1)}, {"x", g}}};
    }

    [[nodiscard]] SecondOrder double_backward(const Call& call, const Named& in, const Arrays& gy,
                                              const Named& v) const override {
        const Array& a = in["a"];
        const Array previous = shifted(saved(scan(a, in["x"])), -1);
        const Array g = saved(adjoint(a, gy[0]));
        const Array jvp = scan(a, v["x"] + (v["a"] * previous));
        const Array to_x = adjoint(a, shifted(v["a"] * g, 1));
        return {{call, {{"a", (to_x * previous) + (g * shifted(jvp, -1))}, {"x", to_x}}}, {jvp}};
    }
};

const Registered<Scan> scan_op;

} // namespace

// Checks the op's own kernels. For yours, pass your Device in place of `cpu_device()`.
int main(int count, char** arguments) try {
    bool failed = false;
    for (const Case& spec :
         load_specs(std::vector<std::string>(arguments + 1, arguments + count))) {
        for (const DType dtype : spec.dtypes) {
            const Result result = check(spec, dtype, *cpu_device());
            std::cout << to_text(result) << '\n';
            failed = failed || fails_run(result, /*strict=*/true);
        }
    }
    return failed ? 1 : 0;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
}
