fs = import('fs')

configure_file(input: 'version.hpp.in', output: 'version.hpp', configuration: {'VERSION': meson.project_version()})

script = ''
foreach part : ['data', 'parts', 'matrix', 'overview', 'charts', 'case', 'main']
  script += fs.read('page' / part + '.js') + '\n'
endforeach
configure_file(
  input: 'page/page.hpp.in',
  output: 'page.hpp',
  configuration: {'STYLE': fs.read('page/page.css'), 'SCRIPT': script},
)

sources += files(
  'accuracy.cpp',
  'baseline.cpp',
  'blunting.cpp',
  'html.cpp',
  'json_reader.cpp',
  'json_writer.cpp',
  'junit.cpp',
  'library.cpp',
  'listing.cpp',
  'markdown.cpp',
  'merge.cpp',
  'overview.cpp',
  'report.cpp',
  'results.cpp',
  'selection.cpp',
  'terminal.cpp',
  'wording.cpp',
)
