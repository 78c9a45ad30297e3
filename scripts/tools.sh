# shellcheck shell=bash
# Installs the tools that the stand-ins and CI share, into target/tools.

name="$(basename "$0")"
root="$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")"
tools="$root/target/tools"

fail() {
    echo "$name: $*" >&2
    exit 2
}

# Installs conda-forge's packages into a folder of $tools, once.
install_tool() {
    [ -e "$tools/$1/installed" ] && return
    command -v micromamba >/dev/null || fail "it needs micromamba, to install ${*:2} from conda-forge. ${remedy:-}"
    echo "$name: installing ${*:2} into $tools/$1" >&2
    micromamba create --yes --quiet --prefix "$tools/$1" --channel conda-forge "${@:2}" >&2 || fail "that failed"
    touch "$tools/$1/installed"
}

install_lavapipe() { install_tool mesa mesa-lavapipe=26.2; }
