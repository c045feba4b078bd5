#pragma once

#include "checker/diagnosis/diagnosis.hpp"

#include <map>

namespace gradcheck::diagnosis {

/// A tensor that a pass reads.
struct Source {
    Tensors Frame::* list;
    std::size_t position;
    const Operand* operand;

    [[nodiscard]] bool is_input() const { return list == &Frame::inputs; }
    [[nodiscard]] const Tensor& in(const Frame& frame) const { return (frame.*list)[position]; }
};

/// A variation on the case.
struct Setup {
    Call call;
    Data data;

    /// Replaces each element of the tensor by change(value, position), rounded to its dtype.
    Setup& alter(const Source& source, const std::function<double(double, Index)>& change);
};

/// Runs the device and the oracle on variations of a failing case, a bounded number of times. An
/// experiment that the allowance, the device or the oracle does not permit has no outcome.
class Experiments {
  public:
    Experiments(const Scene& scene, std::span<const TensorResult> verdicts);

    const Scene& scene;
    std::span<const TensorResult> verdicts;
    /// Once they have been sought: the names of the policies that would acquit every tensor.
    std::optional<std::vector<std::string>> missing_policies;

    [[nodiscard]] Setup setup() const { return {scene.call, scene.data}; }

    /// The same data, for a variation on the spec. What it lacks is drawn.
    [[nodiscard]] std::optional<Setup> setup_for(const Case& spec, DType dtype) const;

    /// The tensors that passes up to `order` read, but for integer ones.
    [[nodiscard]] std::vector<Source> sources(int order) const;

    std::optional<Execution> run(const Setup& setup, bool strided_results = false);

    /// The verdict on a tensor when the device runs `setup`. Setups of one `key` run once.
    std::optional<TensorResult> retry(const std::string& key, const Slot& slot, const Setup& setup);
    bool passes(const std::string& key, const Slot& slot, const Setup& setup);

    /// The same for a call that differs in its layout alone, under any oracle.
    std::optional<Status> retry_layout(const std::string& key, const Slot& slot, const Call& call,
                                       bool strided_results);

    /// The positions that fail on freshly drawn data.
    std::optional<std::vector<bool>> failing_on_redraw(const Slot& slot);

    /// The verdict on what the device gave, had it been asked for `setup`, at `precision`.
    std::optional<TensorResult> judge_as(const Slot& slot, const Setup& setup,
                                         const Precision& precision,
                                         const Promising& promising = {});

    /// Whether what the device gave is right for `setup`, by a check that is sharp enough to tell.
    bool right_for(const Slot& slot, const Setup& setup);

    /// The oracle's answer, with what the device drew in `got`.
    std::optional<Acceptable> truth(const Slot& slot, const Setup& setup,
                                    const Precision& precision, const Frame& got,
                                    const Promising& promising = {});

    [[nodiscard]] const Precision& precision(const Slot& slot) const {
        return scene.standard.precisions[slot.order];
    }

  private:
    const std::optional<Execution>& run_once(const std::string& key, const Setup& setup);

    int runs_left_;
    int evaluations_left_;
    std::map<std::string, std::optional<Execution>> runs_;
    std::map<std::string, std::vector<TensorResult>> layouts_;
};

} // namespace gradcheck::diagnosis
