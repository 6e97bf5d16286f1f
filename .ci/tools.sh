# Sourced by scripts that need more than plain cargo. It moves to the root of the checkout.
# Each `use_` function installs a tool once, outside the checkout, and puts it on PATH.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

tools=${FANLANE_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/fanlane}
mkdir -p "$tools"

# use_tool NAME COMMAND...: COMMAND fills "$tools/NAME". An install that was cut short starts over.
use_tool() {
    local dir=$tools/$1
    shift
    (
        flock 9
        if [[ ! -e $dir/.installed ]]; then
            rm -rf "$dir"
            "$@" >&2
            touch "$dir/.installed"
        fi
    ) 9>"$dir.lock"
    PATH=$dir/bin:$PATH
}

# use_conda NAME PACKAGE...
use_conda() {
    use_tool "$1" micromamba create --yes --quiet --prefix "$tools/$1" --channel conda-forge "${@:2}"
}

# use_debian PROGRAM PACKAGE...
use_debian() {
    command -v "$1" >/dev/null && return
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${@:2}"
}

# A Rust with the wasm32 target, and with the sources from which `core` is built for bare metal.
# Each toolchain has its own build folder, so that none makes another's work stale.
use_cross_rust() {
    use_conda rust-1.96.0 rust=1.96.0 rust-src=1.96.0 rust-std-wasm32-unknown-unknown=1.96.0
    export CARGO_TARGET_DIR=$PWD/target/cross
}

use_oldest_rust() {
    use_conda rust-1.85.1 rust=1.85.1
    export CARGO_TARGET_DIR=$PWD/target/oldest
}

# The program must match the library exactly, so no packaged build fits. Unoptimized and without
# TLS, it builds in a fraction of the time.
use_wasm_bindgen() {
    local version
    [[ -e Cargo.lock ]] || cargo generate-lockfile
    version=$(cargo pkgid wasm-bindgen)
    version=${version##*@}
    use_tool "wasm-bindgen-$version" env -u CARGO_TARGET_DIR CARGO_PROFILE_DEV_DEBUG=false \
        cargo install --quiet --locked --debug --no-default-features \
        --root "$tools/wasm-bindgen-$version" "wasm-bindgen-cli@$version"
}
