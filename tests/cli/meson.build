pytest = find_program('pytest', 'pytest-3', required: false)
if pytest.found()
  test(
    'cli',
    pytest,
    args: ['-q', '-p', 'no:cacheprovider', meson.current_source_dir()],
    env: {'GRADCHECK_PROGRAM': program.full_path()},
    depends: program,
    suite: 'pytest',
    timeout: 600,
  )
endif
