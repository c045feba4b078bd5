#include "base/core/frame_lists.hpp"
#include "base/core/layout.hpp"
#include "base/core/signature.hpp"
#include "devices/isolation/isolation.hpp"
#include "devices/plugin/call_view.hpp"
#include "devices/plugin/loader.hpp"
#include "ops/common/op_names.hpp"

#include <gradcheck/spec.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <map>

namespace gradcheck {
namespace {

/// A tensor's whole storage, guards and gaps included, in the plug-in's own memory.
class DeviceBuffer {
  public:
    DeviceBuffer(const gc_plugin& plugin, std::size_t bytes) : plugin_(&plugin), bytes_(bytes) {
        require(plugin.allocate(std::max<std::size_t>(bytes, 1), &handle_), "allocating");
    }
    DeviceBuffer(const DeviceBuffer&) = delete;
    DeviceBuffer& operator=(const DeviceBuffer&) = delete;
    ~DeviceBuffer() { plugin_->deallocate(handle_); }

    [[nodiscard]] void* handle() const { return handle_; }
    [[nodiscard]] std::size_t bytes() const { return bytes_; }

    void upload(const Tensor& storage) const {
        require(plugin_->upload(handle_, storage.data(), bytes_), "uploading");
    }

    void download(const Tensor& storage) const {
        require(plugin_->download(storage.data(), handle_, bytes_), "downloading");
    }

  private:
    void require(const char* failure, const char* activity) const {
        if (failure != nullptr) {
            throw Crash(fmt::format("{} {} bytes failed: {}", activity, bytes_, failure));
        }
    }

    const gc_plugin* plugin_;
    std::size_t bytes_;
    void* handle_ = nullptr;
};

class PluginKernel final : public Kernel {
  public:
    PluginKernel(const gc_plugin& plugin, const Call& call)
        : plugin_(&plugin), view_(call, plugin.device) {}

    ~PluginKernel() override { release_saved(); }

    void run(int pass, Frame& frame) override {
        if (pass == GC_FORWARD) {
            release_saved();
        }
        for (std::size_t list = 0; list < frame_lists.size(); ++list) {
            const Tensors& tensors = frame.*frame_lists[list].tensors;
            for (std::size_t i = 0; i < tensors.size(); ++i) {
                bind({list, i}, tensors[i]);
            }
        }
        view_.get()->unsupported = 0;
        if (const char* failure = plugin_->run(view_.get(), pass); failure != nullptr) {
            if (view_.get()->unsupported != 0) {
                throw Unsupported(failure);
            }
            throw Crash(fmt::format("the {} pass failed: {}", pass_name(pass), failure));
        }
        for (const auto& [place, buffer] : buffers_) {
            if (const Tensor& tensor = (frame.*frame_lists[place.first].tensors)[place.second]) {
                buffer->download(tensor.storage());
            }
        }
    }

  private:
    using Place = std::pair<std::size_t, std::size_t>; ///< A list of the frame, and a position.

    void bind(Place place, const Tensor& tensor) {
        DLTensor& bound = view_.tensor(place.first, place.second);
        bound.data = nullptr;
        if (!tensor) {
            return;
        }
        std::copy(tensor.strides().begin(), tensor.strides().end(), bound.strides);
        if (plugin_->allocate == nullptr) {
            bound.data = tensor.data();
            return;
        }
        const Tensor storage = tensor.storage();
        const std::size_t width = byte_size(tensor.dtype());
        auto& buffer = buffers_[place];
        if (!buffer || buffer->bytes() != storage.size() * width) {
            buffer = std::make_unique<DeviceBuffer>(*plugin_, storage.size() * width);
        }
        buffer->upload(storage);
        bound.data = buffer->handle();
        bound.byte_offset = tensor.offset() * width;
    }

    void release_saved() {
        if (view_.get()->saved != nullptr && plugin_->release != nullptr) {
            plugin_->release(view_.get());
        }
        view_.get()->saved = nullptr;
    }

    const gc_plugin* plugin_;
    CallView view_;
    std::map<Place, std::unique_ptr<DeviceBuffer>> buffers_;
};

/// A plug-in in this process, which only a worker should be: it is called from one thread.
class PluginDevice final : public Device {
  public:
    explicit PluginDevice(const std::string& path) : plugin_(load_plugin(path)) {
        info_.name = plugin_.name;
        info_.description = plugin_.description != nullptr ? plugin_.description : "";
        info_.deterministic = plugin_.deterministic != 0;
        for (const char* const* op = plugin_.ops; *op != nullptr; ++op) {
            info_.ops.emplace_back(*op);
        }
        if (plugin_.policy != nullptr) {
            const std::string text = plugin_.policy;
            const bool is_name = text.find_first_of("{[\"") == std::string::npos;
            info_.policy = parse_policy(is_name ? '"' + text + '"' : text, info_.name);
            vet_policy_ops(info_.policy, info_.ops);
        }
        // Last, so that a plug-in which names its GPU has that one's.
        if (const auto type = plugin_.device.device_type; type == kDLCUDA || type == kDLROCM) {
            std::ranges::copy(load_policy("any_gpu").rules, std::back_inserter(info_.policy.rules));
        }
    }

    [[nodiscard]] const DeviceInfo& info() const override { return info_; }

    Support supports(const Call& call) override {
        if (std::find(info_.ops.begin(), info_.ops.end(), call.op) == info_.ops.end()) {
            return {.reason = fmt::format("{} has no {}", info_.name, call.op)};
        }
        if (!may_see(call)) {
            return {.reason = undeclared_mix(info_.name, call)};
        }
        if (plugin_.abi_minor < 2 && call.op == "attention" && call.attrs.contains("alignment")) {
            return {.reason = "a plug-in from before ABI 1.2 knows no 'alignment' of the mask"};
        }
        const Support support = ask(call);
        if (support.order >= call.order) {
            return support;
        }
        // It may have refused the strides and not the call.
        Support dense = ask(without_strides(call));
        dense.strides = false;
        return dense.order > support.order ? dense : support;
    }

    std::unique_ptr<Kernel> prepare(const Call& call) override {
        return std::make_unique<PluginKernel>(plugin_, call);
    }

    std::vector<Shape> output_shapes(const Call& call) override {
        if (plugin_.output_shapes == nullptr) {
            return call.inputs.empty() ? Device::output_shapes(call)
                                       : std::vector<Shape>{call.inputs.front().shape};
        }
        if (!may_see(call)) {
            throw Unsupported(undeclared_mix(info_.name, call));
        }
        std::array<gc_shape, 64> answers{};
        std::size_t count = answers.size();
        CallView view(call, plugin_.device);
        if (const char* failure = plugin_.output_shapes(view.get(), answers.data(), &count)) {
            throw Unsupported(failure);
        }
        if (count == 0 || count > answers.size()) {
            throw Crash(fmt::format("output_shapes() gave {} outputs", count));
        }
        std::vector<Shape> shapes;
        for (const gc_shape& answer : std::span(answers).first(count)) {
            if (answer.ndim < 0 || answer.ndim > GC_MAX_RANK ||
                std::any_of(answer.sizes, answer.sizes + answer.ndim,
                            [](Index size) { return size < 0; })) {
                throw Crash("output_shapes() gave a rank outside 0 to 8, or a negative size");
            }
            shapes.emplace_back(answer.sizes, answer.sizes + answer.ndim);
        }
        return shapes;
    }

  private:
    [[nodiscard]] bool may_see(const Call& call) const {
        return plugin_.mixed != 0 || !is_mixed(call);
    }

    [[nodiscard]] Support ask(const Call& call) const {
        gc_support answer{.struct_size = sizeof(gc_support), .order = -1};
        CallView view(call, plugin_.device);
        plugin_.supports(view.get(), &answer);
        Support support{std::clamp(answer.order, -1, 2), "", answer.strides != 0,
                        answer.output_strides != 0, plugin_.mixed != 0};
        if (support.order < 2 && answer.reason != nullptr) {
            support.reason = answer.reason;
        } else if (support.order < 2) {
            support.reason = fmt::format("{} has no {} pass for this {} in {}{}", info_.name,
                                         pass_name(support.order + 1), call.op, name(call.dtype),
                                         is_mixed(call) ? ", with " + signature_of(call) : "");
        }
        return support;
    }

    gc_plugin plugin_;
    DeviceInfo info_;
};

} // namespace
} // namespace gradcheck

/// What gradcheck-worker calls.
extern "C" int gradcheck_serve_plugin(const char* path) {
    using namespace gradcheck;
    return serve_device([path] { return std::make_shared<PluginDevice>(path); });
}
