worker = executable('gradcheck-worker', 'main.c', dependencies: dl, install: true, install_dir: companions_dir)
product += [worker]
