#include "base/core/frame_lists.hpp"
#include "devices/isolation/worker.hpp"

#include <atomic>
#include <map>
#include <thread>

namespace gradcheck {
namespace isolation {
namespace {

/// Lends each thread a worker of its own, so that a crash costs only the result that the thread is
/// working on. The thread's kernels share it, and it comes back when the last of them ends.
class WorkerPool : public std::enable_shared_from_this<WorkerPool> {
  public:
    explicit WorkerPool(WorkerCommand command) : command_(std::move(command)) {
        try {
            idle_.push_back(std::make_unique<Worker>(command_));
            info = idle_.back()->greeting();
        } catch (const Crash& crash) {
            throw Error(cannot_open(crash) + (crash.output().empty() ? "" : "\n" + crash.output()));
        } catch (const std::runtime_error& error) {
            throw Error(cannot_open(error));
        }
    }

    WorkerPool(const WorkerPool&) = delete;
    WorkerPool& operator=(const WorkerPool&) = delete;

    ~WorkerPool() {
        for (const auto& worker : idle_) {
            worker->hang_up();
        }
    }

    std::shared_ptr<Worker> borrow() {
        std::shared_ptr<Worker> worker = lent_to_this_thread();
        if (worker) {
            const std::scoped_lock lock(worker->mutex);
            if (worker->is_alive()) {
                return worker;
            }
        }
        worker = {idle_or_new().release(), [pool = shared_from_this()](Worker* used) mutable {
                      std::exchange(pool, nullptr)->take_back(std::unique_ptr<Worker>(used));
                  }};
        const std::scoped_lock lock(mutex_);
        std::erase_if(lent_, [](const auto& loan) { return loan.second.expired(); });
        lent_[std::this_thread::get_id()] = worker;
        return worker;
    }

    DeviceInfo info;

  private:
    [[nodiscard]] std::string cannot_open(const std::exception& cause) const {
        return "cannot open device '" + command_.label + "': " + cause.what();
    }

    std::shared_ptr<Worker> lent_to_this_thread() {
        const std::scoped_lock lock(mutex_);
        return lent_[std::this_thread::get_id()].lock();
    }

    std::unique_ptr<Worker> idle_or_new() {
        for (const std::scoped_lock lock(mutex_); !idle_.empty();) {
            std::unique_ptr<Worker> worker = std::move(idle_.back());
            idle_.pop_back();
            if (worker->is_alive()) {
                worker->forget_output();
                return worker;
            }
        }
        // The device has opened before, so failing now costs one result and not the run.
        try {
            auto worker = std::make_unique<Worker>(command_);
            worker->greeting();
            worker->forget_output();
            return worker;
        } catch (const Crash& crash) {
            throw Crash(cannot_open(crash), crash.output());
        } catch (const std::runtime_error& error) {
            throw Crash(cannot_open(error));
        }
    }

    void take_back(std::unique_ptr<Worker> worker) {
        if (worker->is_alive()) {
            const std::scoped_lock lock(mutex_);
            idle_.push_back(std::move(worker));
        }
    }

    WorkerCommand command_;
    std::mutex mutex_;
    std::vector<std::unique_ptr<Worker>> idle_;
    std::map<std::thread::id, std::weak_ptr<Worker>> lent_;
};

/// Mirrors each tensor's whole storage in the worker and back, so that the checks around the call
/// see whatever the kernel did to guards, gaps and inputs.
class RemoteKernel final : public Kernel {
  public:
    RemoteKernel(std::shared_ptr<Worker> worker, const Call& call) : worker_(std::move(worker)) {
        const std::scoped_lock lock(worker_->mutex);
        worker_->ask(Message::of(Request::prepare, number_, call), "preparing the kernel");
    }

    ~RemoteKernel() override {
        try {
            close();
        } catch (...) { // NOLINT(bugprone-empty-catch): no result is left to fail.
        }
    }

    void run(int pass, Frame& frame) override {
        const std::scoped_lock lock(worker_->mutex);
        std::vector<SharedTensor> shared;
        for (std::size_t list = 0; list < frame_lists.size(); ++list) {
            const FrameList& kind = frame_lists[list];
            const Tensors& tensors = frame.*kind.tensors;
            for (std::size_t i = 0; i < tensors.size(); ++i) {
                if (tensors[i] && (kind.is_read(pass) || kind.is_written(pass))) {
                    shared.push_back(share(list, i, tensors[i]));
                }
            }
        }
        const std::string activity = std::string("the ") + pass_name(pass) + " pass";
        const auto left_out = worker_->ask<std::vector<std::size_t>>(
            Message::of(Request::run, number_, pass, shared), activity);
        const auto in_frame = [&frame](const SharedTensor& tensor) -> Tensor& {
            return (frame.*frame_lists[tensor.list].tensors)[tensor.position];
        };
        for (const SharedTensor& tensor : shared) {
            worker_->memory.read(regions_[{tensor.list, tensor.position}],
                                 in_frame(tensor).storage().data());
        }
        for (const std::size_t i : left_out) {
            if (i >= shared.size()) {
                worker_->reject_reply(activity);
            }
            in_frame(shared[i]) = {};
        }
    }

    void close() override {
        const std::scoped_lock lock(worker_->mutex);
        if (std::exchange(closed_, true)) {
            return;
        }
        const auto release_regions = [this] {
            for (const auto& [place, region] : regions_) {
                worker_->memory.release(region);
            }
        };
        try {
            worker_->ask(Message::of(Request::close, number_), "releasing the kernel");
        } catch (...) {
            release_regions();
            throw;
        }
        release_regions();
    }

  private:
    SharedTensor share(std::uint8_t list, std::size_t position, const Tensor& tensor) {
        const Tensor storage = tensor.storage();
        const std::size_t bytes = storage.size() * byte_size(tensor.dtype());
        const auto [entry, is_new] = regions_.try_emplace({list, position});
        SharedMemory::Region& region = entry->second;
        if (is_new || region.bytes != bytes) {
            if (!is_new) {
                worker_->memory.release(region);
            }
            region = worker_->memory.reserve(bytes);
        }
        worker_->memory.write(region, storage.data());
        return {list,           position,         tensor.dtype(),
                tensor.shape(), tensor.strides(), tensor.offset(),
                storage.size(), region.offset};
    }

    static inline std::atomic<std::uint64_t> kernels_made = 0;

    std::shared_ptr<Worker> worker_;
    std::uint64_t number_ = kernels_made++;
    std::map<std::pair<std::uint8_t, std::size_t>, SharedMemory::Region> regions_;
    bool closed_ = false;
};

/// Made again in another worker if its own has died, as of a kernel's crash.
class RemoteRecording final : public Recording {
  public:
    RemoteRecording(std::shared_ptr<WorkerPool> pool, Call call, Frame data)
        : pool_(std::move(pool)), call_(std::move(call)), data_(std::move(data)),
          outline_(record()) {}

    RemoteRecording(const RemoteRecording&) = delete;
    RemoteRecording& operator=(const RemoteRecording&) = delete;

    ~RemoteRecording() override {
        try {
            const std::scoped_lock lock(worker_->mutex);
            worker_->ask(Message::of(Request::forget, number_), "releasing the reference");
        } catch (...) { // NOLINT(bugprone-empty-catch): no result is left to fail.
        }
    }

    [[nodiscard]] const Outline& outline() const override { return outline_; }

    Replayed replay(const Replay& replay) override {
        if (!is_alive()) {
            record();
        }
        const std::scoped_lock lock(worker_->mutex);
        return worker_->ask<Replayed>(Message::of(Request::replay, number_, replay),
                                      "a run of the reference");
    }

  private:
    [[nodiscard]] bool is_alive() const {
        const std::scoped_lock lock(worker_->mutex);
        return worker_->is_alive();
    }

    Outline record() {
        worker_ = pool_->borrow();
        const std::scoped_lock lock(worker_->mutex);
        return worker_->ask<Outline>(Message::of(Request::record, number_, call_, data_.inputs,
                                                 data_.grad_outputs, data_.directions),
                                     "the reference");
    }

    static inline std::atomic<std::uint64_t> recordings_made = 0;

    std::shared_ptr<WorkerPool> pool_;
    Call call_;
    Frame data_;
    std::shared_ptr<Worker> worker_;
    std::uint64_t number_ = recordings_made++;
    Outline outline_;
};

class RemoteDevice final : public Device, public References {
  public:
    explicit RemoteDevice(WorkerCommand command)
        : pool_(std::make_shared<WorkerPool>(std::move(command))) {}

    [[nodiscard]] const DeviceInfo& info() const override { return pool_->info; }

    Support supports(const Call& call) override {
        return query<Support>(Request::supports, call, "the support query");
    }

    std::vector<Shape> output_shapes(const Call& call) override {
        return query<std::vector<Shape>>(Request::output_shapes, call, "the shape query");
    }

    std::unique_ptr<Kernel> prepare(const Call& call) override {
        return std::make_unique<RemoteKernel>(pool_->borrow(), call);
    }

    bool has_reference(const Call& call) override {
        return query<bool>(Request::has_reference, call, "the query for a reference");
    }

    std::unique_ptr<Recording> record(const Call& call, const Frame& data) override {
        return std::make_unique<RemoteRecording>(pool_, call, data);
    }

  private:
    template <class Answer> Answer query(Request request, const Call& call, const char* activity) {
        const std::shared_ptr<Worker> worker = pool_->borrow();
        const std::scoped_lock lock(worker->mutex);
        return worker->ask<Answer>(Message::of(request, call), activity);
    }

    std::shared_ptr<WorkerPool> pool_;
};

} // namespace
} // namespace isolation

std::shared_ptr<Device> supervise(WorkerCommand command) {
    return std::make_shared<isolation::RemoteDevice>(std::move(command));
}

} // namespace gradcheck
