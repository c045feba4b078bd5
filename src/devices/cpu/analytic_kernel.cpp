#include "devices/cpu/analytic_kernel.hpp"

#include "base/array/passes.hpp"
#include "base/core/draw.hpp"
#include "base/core/random.hpp"

namespace gradcheck {
namespace {

class AnalyticKernel : public Kernel {
  public:
    AnalyticKernel(Call call, const Arithmetics& arithmetics)
        : call_(std::move(call)), arithmetics_(arithmetics) {
        for (Arithmetic& arithmetic : arithmetics_) {
            arithmetic.defers = call_.nodes.empty();
        }
    }

    void run(int pass, Frame& frame) override {
        const Arithmetic& arithmetic = arithmetics_.at(pass);
        if (pass == 0) {
            draw(arithmetic, frame);
        }
        const Arrays results = run_kernels(arithmetic, call_, pass, frame, draws_);
        std::size_t next = 0;
        for (const Slot& slot : slots_of_order(call_, pass)) {
            store(results[next++], frame[slot], call_.fp8_overflow);
        }
    }

  private:
    /// Seeded by the data, so that a run can be repeated and yet other data gets other draws.
    void draw(const Arithmetic& arithmetic, const Frame& frame) {
        draws_.clear();
        for (const Operand& output : call_.outputs) {
            if (output.draw) {
                const Tensor x = frame.inputs[0].contiguous();
                const std::string_view bytes(reinterpret_cast<const char*>(x.data()),
                                             x.size() * byte_size(x.dtype()));
                draws_.push_back(arithmetic.load(sample_draw(output, stable_hash(bytes))));
            }
        }
    }

    Call call_;
    Arithmetics arithmetics_;
    Arrays draws_;
};

} // namespace

Support analytic_support(const Call& call) {
    return call.definition ? Support{2, "", true, true, true}
                           : Support{-1, "'" + call.op + "' is not in the catalogue"};
}

std::unique_ptr<Kernel> analytic_kernel(const Call& call, const Arithmetics& arithmetics) {
    return std::make_unique<AnalyticKernel>(call, arithmetics);
}

} // namespace gradcheck
