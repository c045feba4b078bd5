#pragma once

#include <gradcheck/tensor.hpp>

#include <functional>

namespace gradcheck {

/// Calls body(begin, end) on consecutive ranges of `grain` items. The ranges never depend on the
/// number of threads, so neither does a result that is combined range by range.
void parallel_ranges(Index count, Index grain, const std::function<void(Index, Index)>& body);

/// Runs both at once. The thread that finishes `serial` then joins the loops of `parallel`.
void run_beside(const std::function<void()>& parallel, const std::function<void()>& serial);

/// Caps the threads that work on one case, for the rest of the process.
void limit_threads(int threads);

/// The cores that this process may use.
int available_cores();

} // namespace gradcheck
