# What the scripts share: finding and installing dependencies, building, and counting results.
# shellcheck shell=bash

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$root/build
deps=$root/.deps

note() { printf '%s\n' "$*" >&2; }

die() {
    note "$*"
    exit 2
}

has() { command -v "$1" >/dev/null; }

has_header() { printf '#if !__has_include(<%s>)\n#error\n#endif\n' "$1" | ${CXX:-c++} ${CXXFLAGS:-} -E -x c++ -; }

# Installs those of the Debian packages that are missing, and says so.
apt_install() {
    local package missing=() as_root=()
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    has apt-get || die "Install these packages (Debian's names), then try again: ${missing[*]}"
    if ((EUID != 0)); then
        has sudo || die "As root, run: apt-get install ${missing[*]}"
        as_root=(sudo)
    fi
    note "Installing missing packages: ${missing[*]}"
    "${as_root[@]}" apt-get update -qq >&2 &&
        "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
            apt-get install -y -qq --no-install-recommends "${missing[@]}" </dev/null >&2 ||
        die "Could not install: ${missing[*]}"
}

# Installs into a virtual environment in .deps, and puts that first on PATH.
pip_install() {
    if [[ ! -x $deps/venv/bin/pip ]]; then
        python3 -c 'import ensurepip' 2>/dev/null || apt_install python3-venv
        note "Making a Python environment in $deps/venv"
        python3 -m venv "$deps/venv"
    fi
    [[ $PATH == "$deps/venv/bin:"* ]] || export PATH=$deps/venv/bin:$PATH
    python3 -m pip install --quiet --disable-pip-version-check "$@" >&2
}

# from_conda_forge FOLDER PACKAGE...
from_conda_forge() {
    has micromamba || die "This suite needs micromamba, to install: ${*:2}"
    note "Installing in $1: ${*:2}"
    micromamba create --yes --quiet --prefix "$1" --channel conda-forge "${@:2}" >&2
}

# Whatever supplies a dependency will do, so each is looked for before its package is installed.
install_build_dependencies() {
    local debian conda probe missing=() missing_in_conda=()
    while read -r debian conda probe; do
        if ! eval "$probe" </dev/null &>/dev/null; then
            missing+=("$debian")
            missing_in_conda+=("$conda")
        fi
    done <"$root/scripts/dependencies.txt"
    ((${#missing[@]})) || return 0
    has apt-get || die "Install these, then try again.
  By Debian's names:      ${missing[*]}
  By conda-forge's names: ${missing_in_conda[*]}"
    apt_install "${missing[@]}"
}

# Runs a command, and shows what it printed only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || die "$output"
}

# Takes Meson options.
configure() {
    if [[ ! -f $build/build.ninja ]]; then
        note "Building in $build; the first build takes a few minutes"
        quietly meson setup "$build" "$root" "$@"
    elif (($#)); then
        quietly meson setup --reconfigure "$build" "$root" "$@"
    fi
}

# Passes on Ninja's output, with a line for each tenth of the steps in place of one for each step.
in_tenths() {
    local line shown=0 start=$SECONDS
    while IFS= read -r line; do
        if [[ $line =~ ^\[([0-9]+)/([0-9]+)\] ]]; then
            local finished=${BASH_REMATCH[1]} total=${BASH_REMATCH[2]}
            if ((10 * finished / total > shown && SECONDS - start > 2)); then
                shown=$((10 * finished / total))
                echo "Built $finished of $total in $((SECONDS - start)) s"
            fi
        elif [[ $line != 'ninja: Entering'* && $line != 'ninja: no work'* ]]; then
            printf '%s\n' "$line"
        fi
    done
}

# Builds the given targets, or all. Standard output is left to the program.
compile() {
    if [[ -t 2 ]]; then
        ninja -C "$build" "$@" >&2 || exit 2
    else
        NINJA_STATUS='[%f/%t] ' ninja -C "$build" "$@" 2>&1 | in_tenths >&2 || exit 2
    fi
}

passed=0
failed=()

# step NAME COMMAND...: runs the command, stopping it at its first error, and counts the outcome.
step() {
    local name=$1 start=$SECONDS status
    shift
    echo "== $name"
    set +e
    (
        set -e
        "$@"
    )
    status=$?
    set -e
    if ((status == 0)); then
        passed=$((passed + 1))
        echo "== $name: passed in $((SECONDS - start)) s"
    else
        failed+=("$name")
        echo "== $name: FAILED after $((SECONDS - start)) s"
    fi
}

conclude() {
    ((${#failed[@]} == 0)) || echo "Failed: ${failed[*]}"
    echo "$passed passed, ${#failed[@]} failed"
    ((${#failed[@]} == 0))
}
