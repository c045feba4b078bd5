#include "checker/oracle/differences/differences.hpp"

#include "checker/oracle/differences/probe.hpp"

#include <gradcheck/result.hpp>

namespace gradcheck {
namespace {

class DifferencesOracle final : public OracleInterface {
  public:
    [[nodiscard]] std::string_view name() const override { return gradcheck::name(Oracle::fd); }

    Expectation expect(const Question& question, int order) override {
        if (order == 0) {
            return blank_expectation(question, order,
                                     Obstacle{"finite differences cannot judge an output", true});
        }
        if (has_draws(question.call)) {
            return blank_expectation(
                question, order,
                Obstacle{
                    "the device draws anew for each probe, so finite differences do not apply"});
        }
        if (is_fp8(fd::coarsest_dtype(question.call))) {
            return blank_expectation(
                question, order, Obstacle{"fp8 has too few digits for finite differences", true});
        }
        Expectation expected = blank_expectation(question, order);
        for (Acceptable& tensor : expected.tensors) {
            if (element_count(tensor.slot.shape) > 0) {
                tensor.probe = [&question, slot = tensor.slot] {
                    return std::make_unique<fd::Probe>(*question.device, question.call,
                                                       question.data.frame, question.run, slot,
                                                       question.standard.precisions);
                };
            }
        }
        return expected;
    }
};

} // namespace

std::unique_ptr<OracleInterface> differences_oracle() {
    return std::make_unique<DifferencesOracle>();
}

} // namespace gradcheck
