#include "devices/plugin/loader.hpp"

#include <gradcheck/error.hpp>

#include <cstring>
#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>

namespace gradcheck {
namespace {

gc_plugin known_fields(const gc_plugin& exported) {
    gc_plugin plugin{.device = {kDLCPU, 0}};
    std::memcpy(&plugin, &exported, std::min(exported.struct_size, sizeof plugin));
    return plugin;
}

void require_fields(const gc_plugin& plugin) {
    const auto require = [](bool present, const char* field) {
        if (!present) {
            throw Error(fmt::format("its gc_plugin does not set `{}`", field));
        }
    };
    require(plugin.name != nullptr && *plugin.name != '\0', "name");
    require(plugin.ops != nullptr, "ops");
    require(plugin.supports != nullptr, "supports");
    require(plugin.run != nullptr, "run");
    if (plugin.allocate != nullptr || plugin.upload != nullptr || plugin.download != nullptr) {
        require(plugin.allocate != nullptr, "allocate");
        require(plugin.deallocate != nullptr, "deallocate");
        require(plugin.upload != nullptr, "upload");
        require(plugin.download != nullptr, "download");
    }
}

} // namespace

gc_plugin load_plugin(const std::string& path) {
    void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) {
        throw Error(fmt::format("it does not load as a shared library: {}", dlerror()));
    }
    const auto entry =
        reinterpret_cast<decltype(&gradcheck_plugin)>(dlsym(library, "gradcheck_plugin"));
    if (entry == nullptr) {
        throw Error("it does not export the symbol gradcheck_plugin");
    }
    const gc_plugin* exported = entry();
    if (exported == nullptr) {
        throw Error("its gradcheck_plugin() returned NULL");
    }
    if (exported->struct_size == 0) {
        throw Error("its gc_plugin has no version: start it with GC_PLUGIN_HEADER");
    }
    if (exported->abi_major != GC_ABI_MAJOR) {
        throw Error(fmt::format("it was built for version {}.{} of the plug-in ABI, and this "
                                "gradcheck has version {}.{}; rebuild it against this plugin.h",
                                exported->abi_major, exported->abi_minor, GC_ABI_MAJOR,
                                GC_ABI_MINOR));
    }
    if (exported->struct_size < offsetof(gc_plugin, open)) {
        throw Error(fmt::format("its struct_size of {} is too small for any version of gc_plugin",
                                exported->struct_size));
    }
    if (const auto open = known_fields(*exported).open; open != nullptr) {
        if (const char* failure = open(); failure != nullptr) {
            throw Error(failure);
        }
    }
    gc_plugin plugin = known_fields(*exported);
    require_fields(plugin);
    if (plugin.allocate == nullptr) {
        plugin.device = {kDLCPU, 0};
    }
    return plugin;
}

} // namespace gradcheck
