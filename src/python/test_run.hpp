#pragma once

#include "python/callback_device.hpp"

namespace gradcheck::python {

/// Joins the checks of a pytest run into one report, and holds that to a baseline if there is one.
/// gradcheck/_pytest_plugin.py is the other side. Throws Error for a baseline that will not do.
Json gather_test_run(const Json& request);

} // namespace gradcheck::python
