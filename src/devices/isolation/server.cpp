#include "base/core/frame_lists.hpp"
#include "devices/isolation/isolation.hpp"
#include "devices/isolation/protocol.hpp"
#include "devices/isolation/shared_memory.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <map>
#include <tuple>

namespace gradcheck {
namespace isolation {
namespace {

/// A kernel of the device, on tensors in shared memory.
class ServedKernel {
  public:
    ServedKernel(Device& device, Call call)
        : call_(std::move(call)), kernel_(device.prepare(call_)) {}

    /// Returns which of the tensors the kernel left out.
    std::vector<std::size_t> run(int pass, const std::vector<SharedTensor>& shared) {
        Frame frame;
        for (const FrameList& list : frame_lists) {
            (frame.*list.tensors).resize((call_.*list.operands).size());
        }
        const auto in_frame = [&frame](const SharedTensor& tensor) -> Tensor& {
            return (frame.*frame_lists.at(tensor.list).tensors).at(tensor.position);
        };
        for (const SharedTensor& tensor : shared) {
            in_frame(tensor) = view(tensor);
        }
        kernel_->run(pass, frame);

        std::vector<std::size_t> left_out;
        for (std::size_t i = 0; i < shared.size(); ++i) {
            const Tensor& returned = in_frame(shared[i]);
            if (!returned) {
                left_out.push_back(i);
            } else if (const Tensor given = view(shared[i]); returned.data() != given.data()) {
                given.copy_from(returned);
            }
        }
        return left_out;
    }

    void close() { kernel_->close(); }

  private:
    Tensor view(const SharedTensor& tensor) {
        auto& [file_offset, storage] = mappings_[{tensor.list, tensor.position}];
        if (!storage || file_offset != tensor.file_offset) {
            file_offset = tensor.file_offset;
            const std::size_t bytes = tensor.capacity * byte_size(tensor.dtype);
            storage = Tensor(tensor.dtype, {tensor.capacity},
                             map_fenced(memory_descriptor, {file_offset, bytes}));
        }
        return {storage, tensor.shape, tensor.strides, tensor.offset};
    }

    Call call_;
    std::map<std::pair<std::uint8_t, std::size_t>, std::pair<Index, Tensor>> mappings_;
    std::unique_ptr<Kernel> kernel_;
};

class Server {
  public:
    Message open(const std::function<std::shared_ptr<Device>()>& factory) {
        device_ = factory();
        return Message::of(Outcome::done, device_->info());
    }

    [[nodiscard]] bool is_open() const { return device_ != nullptr; }

    Message answer(Message& request) {
        const auto kind = request.take<Request>();
        if (kind == Request::supports) {
            return Message::of(Outcome::done, device_->supports(request.take<Call>()));
        }
        if (kind == Request::output_shapes) {
            return Message::of(Outcome::done, device_->output_shapes(request.take<Call>()));
        }
        if (kind == Request::has_reference) {
            return Message::of(Outcome::done,
                               references_for(*device_, request.take<Call>()) != nullptr);
        }
        const auto number = request.take<std::uint64_t>();
        if (kind >= Request::record) {
            return about_recording(kind, number, request);
        }
        if (kind == Request::run) {
            const int pass = request.take<int>();
            const auto shared = request.take<std::vector<SharedTensor>>();
            return Message::of(Outcome::done, kernels_.at(number).run(pass, shared));
        }
        if (kind == Request::prepare) {
            kernels_.try_emplace(number, *device_, request.take<Call>());
        } else {
            kernels_.extract(number).mapped().close();
        }
        return Message::of(Outcome::done);
    }

  private:
    Message about_recording(Request kind, std::uint64_t number, Message& request) {
        if (kind == Request::replay) {
            return Message::of(Outcome::done,
                               recordings_.at(number)->replay(request.take<Replay>()));
        }
        if (kind == Request::forget) {
            recordings_.erase(number);
            return Message::of(Outcome::done);
        }
        const auto call = request.take<Call>();
        Frame data;
        request.transfer(data.inputs, data.grad_outputs, data.directions);
        recordings_[number] = dynamic_cast<References&>(*device_).record(call, data);
        return Message::of(Outcome::done, recordings_[number]->outline());
    }

    std::shared_ptr<Device> device_;
    std::map<std::uint64_t, ServedKernel> kernels_;
    std::map<std::uint64_t, std::unique_ptr<Recording>> recordings_;
};

/// Sends what `work` returns, or what it throws. False if the supervisor has gone.
bool reply(const std::function<Message()>& work) {
    const auto failure = [](Outcome outcome, const char* message, const std::string& output = {}) {
        return Message::of(outcome, std::string(message), output);
    };
    const pid_t worker = getpid();
    Message message;
    try {
        message = work();
    } catch (const Unsupported& refusal) {
        message = failure(Outcome::unsupported, refusal.what());
    } catch (const Crash& crash) {
        message = failure(Outcome::crash, crash.what(), crash.output());
    } catch (const Error& error) {
        message = failure(Outcome::error, error.what());
    } catch (const std::bad_alloc&) {
        message = failure(Outcome::crash, "the kernel ran out of memory");
    } catch (const std::exception& exception) {
        message = failure(Outcome::crash, exception.what());
    }
    if (getpid() != worker) {
        _exit(0); // The device forked, and this is its child. Only the worker may answer.
    }
    return message.send(channel_descriptor);
}

void settle_in() {
    // What a kernel printed just before it died must not be lost in a buffer.
    std::setvbuf(stdout, nullptr, _IONBF, 0);
    for (const int descriptor : {channel_descriptor, memory_descriptor}) {
        fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    }
    // When memory runs out, Linux should kill a worker and not the run.
    const Descriptor score(::open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC));
    std::ignore = write(score.get(), "1000", 4);
}

} // namespace
} // namespace isolation

int serve_device(const std::function<std::shared_ptr<Device>()>& open) {
    using namespace isolation;
    struct stat channel{};
    if (fstat(channel_descriptor, &channel) != 0 || !S_ISSOCK(channel.st_mode)) {
        std::fputs("This is a worker process, which gradcheck starts by itself.\n", stderr);
        return 2;
    }
    settle_in();
    Server server;
    if (!reply([&] { return server.open(open); }) || !server.is_open()) {
        return 2;
    }
    while (std::optional<Message> request = Message::receive(channel_descriptor)) {
        if (!reply([&] { return server.answer(*request); })) {
            break;
        }
    }
    return 0;
}

} // namespace gradcheck
