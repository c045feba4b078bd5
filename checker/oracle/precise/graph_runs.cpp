#include "checker/oracle/precise/graph_runs.hpp"

#include "base/array/boundaries.hpp"
#include "checker/oracle/precise/graph_spread.hpp"

namespace gradcheck {
namespace {

/// A run in which each node tracks errors by its own model.
class TrackedRun : public Boundaries {
  public:
    TrackedRun(const Arithmetic& graph, const std::vector<NodeModels>& nodes) {
        for (const NodeModels& node : nodes) {
            std::vector<Arithmetic>& own = nodes_.emplace_back();
            for (const ErrorModel& model : node) {
                own.push_back({graph.number, model, graph.shadow});
            }
        }
    }

    [[nodiscard]] const Arithmetic* arithmetic_of(std::size_t node, int pass) const override {
        return nodes_.empty() ? nullptr : &nodes_[node].at(pass);
    }

  private:
    std::vector<std::vector<Arithmetic>> nodes_;
};

/// Finds each node's own errors, as a check of that node alone would.
class NodesAlone final : public TrackedRun {
  public:
    NodesAlone(const Arithmetic& graph, const std::vector<NodeModels>& nodes, GraphSpread& spread)
        : TrackedRun(graph, nodes), spread_(&spread) {}

    Array enter(const Array& a, DType /*dtype*/) override {
        Body body = error_free(a).body();
        body.lineage = {.repeats = body.lineage.repeats, .origin = body.lineage.origin};
        return finish(std::move(body));
    }
    Array leave(const Array& a, DType dtype, bool converts) override {
        spread_->add_stage(a, dtype, converts);
        return error_free(a);
    }

  private:
    GraphSpread* spread_;
};

class NoisyRun final : public Boundaries {
  public:
    NoisyRun(GraphSpread& spread, int shadow) : spread_(&spread), shadow_(shadow) {}

    [[nodiscard]] const Arithmetic* arithmetic_of(std::size_t /*node*/,
                                                  int /*pass*/) const override {
        return nullptr;
    }
    Array enter(const Array& a, DType dtype) override {
        return spread_->as_read(a, dtype, shadow_, reads_++);
    }
    Array leave(const Array& a, DType /*dtype*/, bool /*converts*/) override {
        return spread_->in_shadow(a, shadow_, stages_++);
    }

  private:
    GraphSpread* spread_;
    int shadow_;
    std::size_t reads_ = 0;
    std::size_t stages_ = 0;
};

class CorrectedRun final : public TrackedRun {
  public:
    CorrectedRun(const Arithmetic& graph, const std::vector<NodeModels>& nodes, GraphSpread& spread)
        : TrackedRun(graph, nodes), spread_(&spread) {}

    Array enter(const Array& a, DType /*dtype*/) override { return with_likely_bound(a); }
    Array leave(const Array& a, DType /*dtype*/, bool /*converts*/) override {
        return spread_->corrected(a, stages_++);
    }

  private:
    GraphSpread* spread_;
    std::size_t stages_ = 0;
};

/// In a shadow that really rounds, errors that grew from node to node would only blur its kinks.
class RoundingRun final : public TrackedRun {
  public:
    /// It tells `spread` of its errors, unless that is null.
    RoundingRun(const Arithmetic& graph, const std::vector<NodeModels>& nodes, GraphSpread* spread)
        : TrackedRun(graph, nodes), spread_(spread) {}

    Array enter(const Array& a, DType /*dtype*/) override {
        Body body = a.body();
        // Zeros, since a value with no errors at all counts as one that lies in storage.
        body.worst = body.variance = body.worst ? or_zeros(nullptr, body.size) : nullptr;
        body.slack = nullptr;
        return finish(std::move(body));
    }
    Array leave(const Array& a, DType /*dtype*/, bool /*converts*/) override {
        if (spread_ != nullptr) {
            spread_->add_aligned(a, stages_++);
        }
        return a;
    }

  private:
    GraphSpread* spread_;
    std::size_t stages_ = 0;
};

} // namespace

Arrays run_graph(const Arithmetic& arithmetic, const std::vector<NodeModels>& nodes, int shadows,
                 const RunGraph& run) {
    const auto run_with = [&](Arithmetic own, Boundaries&& boundaries) {
        own.boundaries = &boundaries;
        Arrays results = run(own);
        for (Array& result : results) {
            result = under(arithmetic, result);
        }
        return results;
    };
    if (arithmetic.shadow) {
        return run_with(arithmetic, RoundingRun(arithmetic, nodes, nullptr));
    }
    GraphSpread spread(arithmetic.model.value());
    run_with(arithmetic, NodesAlone(arithmetic, nodes, spread));
    for (int shadow = 0; shadow < shadows; ++shadow) {
        run_with({arithmetic.number}, NoisyRun(spread, shadow));
    }
    if (arithmetic.model->stage.unit > 0) {
        const Arithmetic aligned{arithmetic.number, arithmetic.model,
                                 Shadow{.rounds_scalars = true}};
        run_with(aligned, RoundingRun(aligned, nodes, &spread));
    }
    return run_with(arithmetic, CorrectedRun(arithmetic, nodes, spread));
}

} // namespace gradcheck
