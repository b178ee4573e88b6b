# For `load helpers`: all that the system tests have, and ways to ask for outside programs.
# shellcheck shell=bash

# shellcheck source=../system/helpers.bash
source "$(dirname "${BASH_SOURCE[0]}")/../system/helpers.bash"

# Fixed here, before each test gets a scratch home.
export DTF_TOOLS=${DTF_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/dtf-tools}
# shellcheck disable=SC2034 # the tests read it
fashion_mnist=${FASHION_MNIST:-/usr/share/datasets/fashion-mnist}

# need_program PROGRAM...: from group "slow" of contrib/packages.txt.
need_program() {
    local program
    for program; do
        command -v "$program" >/dev/null || skip "$program is not installed"
    done
}

# need_tool PACKAGE...: from tools.txt. Their programs come last in PATH, so that none hides one of the system's.
need_tool() {
    local package folder
    for package; do
        folder=$("$top/test/slow/tools" path "$package") || skip "conda-forge's $package has not been fetched"
        PATH=$PATH:$folder
    done
}

need_root() {
    ((EUID == 0)) || skip "this needs root"
}
