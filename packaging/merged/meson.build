# Replaces the sources by a few units that include them, so that headers are read and templates
# instantiated once in each. The private names of a unit's sources must differ. Meson's own unity
# builds cut a target at arbitrary places, and write absolute paths, which defeat a compiler cache.

fs = import('fs')
# Depending on its version, Meson spells a file's folder from the outermost project or in full.
project_folder = fs.parent(files('unit.cpp.in')[0]).replace('packaging/merged', '')

# For each list of sources, the unit of each top folder. Those that use JSON share one.
foreach list, unit_of : {
  'sources': {'ops': 'ops', 'checker': 'checker', 'reports': 'rest', 'src': 'rest'},
  'hot_sources': {'ops': 'hot_rest', 'checker': 'hot_rest', 'src': 'hot_base'},
  'cli_sources': {'src': 'cli'},
}
  includes_of = {}
  foreach source : get_variable(list)
    path = fs.parent(source).replace(project_folder, '') / fs.name(source)
    unit = unit_of[path.split('/')[0]]
    includes_of += {unit: includes_of.get(unit, '') + '#include "@0@"\n'.format(path)}
  endforeach
  units = []
  foreach unit, text : includes_of
    units += configure_file(input: 'unit.cpp.in', output: unit + '.cpp', configuration: {'INCLUDES': text})
  endforeach
  set_variable(list, units)
endforeach
