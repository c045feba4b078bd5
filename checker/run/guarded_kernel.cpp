#include "checker/run/guarded_kernel.hpp"

#include "base/core/frame_lists.hpp"
#include "base/core/layout.hpp"
#include "checker/run/guarded.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace gradcheck {
namespace {

std::string describe(Hits hits, const Shape& shape) {
    if (element_count(shape) == 1) {
        return "its only element";
    }
    return fmt::format("{} of {} elements, the first at {}", hits.count, element_count(shape),
                       to_string(unravel(hits.first, shape)));
}

class GuardedKernel final : public Kernel {
  public:
    GuardedKernel(Device& device, const Call& call, const Support& support, bool strided_results,
                  ReportViolation report)
        : call_(support.strides ? call : without_strides(call)), report_(std::move(report)) {
        call_.order = std::clamp(support.order, 0, call.order);
        if (strided_results && support.output_strides) {
            result_memory_.kind = Memory::Kind::strided;
        }
        for (const FrameList& list : frame_lists) {
            for (std::size_t i = 0; i < (call_.*list.operands).size(); ++i) {
                const Operand& operand = (call_.*list.operands)[i];
                if (list.first_pass == 0 || operand.differentiated) {
                    entries_.push_back({&list, i, &operand});
                }
            }
        }
        kernel_ = device.prepare(call_);
    }

    void run(int pass, Frame& frame) override {
        for (Entry& entry : entries_) {
            entry.first_look = {};
        }
        run_once(pass, frame);
        bool again = false;
        for (Entry& entry : entries_) {
            if (entry.list->is_written(pass) && needs_second_look(entry.in(frame))) {
                entry.first_look = entry.in(frame);
                again = true;
            }
        }
        if (again) {
            run_once(pass, frame);
        }
    }

    void close() override { kernel_->close(); }

  private:
    /// A buffer that is read keeps its address, since the kernel may have saved a pointer to it.
    struct Entry {
        const FrameList* list;
        std::size_t position;
        const Operand* operand;
        Guarded buffer;
        Tensor first_look; ///< An fp8 result with NaNs, while its pass runs again.

        [[nodiscard]] Tensor& in(Frame& frame) const { return (frame.*list->tensors)[position]; }
        [[nodiscard]] std::string name() const { return list->prefix + operand->name; }
    };

    void run_once(int pass, Frame& frame) {
        Frame given;
        for (const FrameList& list : frame_lists) {
            (given.*list.tensors).resize((call_.*list.operands).size());
            (frame.*list.tensors).resize((call_.*list.operands).size());
        }
        for (Entry& entry : entries_) {
            if (entry.list->is_written(pass)) {
                entry.buffer = {entry.operand->dtype, entry.operand->shape, result_memory_,
                                entry.first_look ? Guarded::Use::rewritten : Guarded::Use::written};
                entry.in(given) = entry.buffer.tensor();
            } else if (entry.list->is_read(pass) && entry.in(frame)) {
                load(entry, entry.in(frame).contiguous());
                entry.in(given) = entry.buffer.tensor();
            }
        }
        kernel_->run(pass, given);
        for (Entry& entry : entries_) {
            if (entry.list->is_written(pass)) {
                entry.in(frame) = collect(pass, entry, entry.in(given));
            } else if (entry.list->is_read(pass) && entry.in(frame)) {
                verify(pass, entry, entry.in(frame).contiguous());
            }
        }
    }

    static void load(Entry& entry, const Tensor& source) {
        Memory memory = entry.list->written ? entry.buffer.memory() : entry.operand->memory;
        if (memory.kind == Memory::Kind::broadcast && !repeats_first_entry(source)) {
            memory = {}; // As after a finite-difference step in one element.
        }
        if (!entry.buffer || entry.buffer.memory() != memory) {
            entry.buffer = {source.dtype(), source.shape(), memory, Guarded::Use::read};
        }
        entry.buffer.assign(source);
    }

    void verify(int pass, const Entry& entry, const Tensor& source) const {
        if (const Hits hits = entry.buffer.changes(source)) {
            report_({pass, "", "input_modified",
                     fmt::format("the {} pass modified {}: {}", pass_name(pass), entry.name(),
                                 describe(hits, source.shape()))});
        }
        check_guards(pass, entry, "");
    }

    void check_guards(int pass, const Entry& entry, const std::string& slot) const {
        if (const std::string damage = entry.buffer.repair(); !damage.empty()) {
            report_({pass, slot, "out_of_bounds",
                     fmt::format("the {} pass wrote out of bounds of {}: {}", pass_name(pass),
                                 entry.name(), damage)});
        }
    }

    Tensor collect(int pass, Entry& entry, const Tensor& returned) const {
        const Tensor& buffer = entry.buffer.tensor();
        if (returned && returned.data() != buffer.data()) {
            buffer.copy_from(returned);
        }
        const std::string slot = entry.name();
        check_guards(pass, entry, slot);
        Tensor result = entry.list->read_later ? buffer.clone() : buffer.contiguous();
        if (!entry.list->read_later) {
            entry.buffer = {};
        }

        const Tensor& first = entry.first_look;
        const bool draws = std::ranges::any_of(
            call_.outputs, [](const Operand& output) { return output.draw.has_value(); });
        const Leftovers left =
            first ? find_leftovers(first, result, draws) : find_leftovers(result);
        const bool untouched = left.unwritten && left.unwritten.count == result.size();
        if (entry.operand->role == Operand::Role::auxiliary && (!returned || untouched)) {
            return {};
        }
        const auto tell = [&](Hits hits, const char* kind, const std::string& what) {
            if (hits) {
                report_({pass, slot, kind,
                         fmt::format("the {} pass {}: {}", pass_name(pass), what,
                                     describe(hits, result.shape()))});
            }
        };
        tell(left.unwritten, "unwritten", "left " + slot + " unwritten");
        tell(left.accumulated, "unwritten", "accumulated into " + slot + " without clearing it");
        tell(left.strayed, "out_of_bounds", "read out of bounds of an input to compute " + slot);
        return result;
    }

    Call call_;
    ReportViolation report_;
    Memory result_memory_;
    std::vector<Entry> entries_;
    std::unique_ptr<Kernel> kernel_;
};

} // namespace

std::unique_ptr<Kernel> guarded_kernel(Device& device, const Call& call, const Support& support,
                                       bool strided_results, ReportViolation report) {
    return std::make_unique<GuardedKernel>(device, call, support, strided_results,
                                           std::move(report));
}

} // namespace gradcheck
