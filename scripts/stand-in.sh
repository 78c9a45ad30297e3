# shellcheck shell=bash
# What as-apple and as-msl share: they install their tools, build tests/stand_in, and select it as the Vulkan driver.

# shellcheck source=scripts/tools.sh
source "$(dirname "${BASH_SOURCE[0]}")/tools.sh"

select_stand_in() {
    local remedy="Or set WIDETILE_LAVAPIPE to the libvulkan_lvp.so of Mesa 26.2 or later." driver
    [ -n "${WIDETILE_LAVAPIPE:-}" ] || install_lavapipe
    export STAND_IN_LAVAPIPE="${WIDETILE_LAVAPIPE:-$tools/mesa/lib/libvulkan_lvp.so}"
    [ -f "$STAND_IN_LAVAPIPE" ] || fail "there is no $STAND_IN_LAVAPIPE"

    # with-gpu installs the Vulkan loader, if the machine has none.
    "$root/scripts/with-gpu" cargo build -p widetile --all-features --quiet --manifest-path "$root/Cargo.toml" --example stand_in
    driver="$(realpath "${CARGO_TARGET_DIR:-$root/target}")/debug/examples"
    echo '{"file_format_version": "1.0.0", "ICD": {"library_path": "./libstand_in.so", "api_version": "1.3.0"}}' >"$driver/stand_in.$$"
    mv "$driver/stand_in.$$" "$driver/stand_in.json"
    export VK_DRIVER_FILES="$driver/stand_in.json" VK_ICD_FILENAMES="$driver/stand_in.json" WGPU_BACKEND=vulkan
    export XDG_RUNTIME_DIR="${XDG_RUNTIME_DIR:-${TMPDIR:-/tmp}}"
}

[ $# -gt 0 ] || fail "give it a command, such as: scripts/$name cargo run --example doctor"
[ "$(uname -sm)" = "Linux x86_64" ] || fail "it runs only on Linux on x86-64, and this is $(uname -sm)."
