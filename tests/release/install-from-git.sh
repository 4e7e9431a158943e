#!/usr/bin/env bash
# Installs this repository's last commit with `cargo install --git`, outside the checkout. Then,
# with no other program on the PATH, runs the demo and a chat.
#
# It is a whole release build, unless CARGO_TARGET_DIR names a folder with the dependencies built.
set -euo pipefail
repository=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
[[ -z ${CARGO_TARGET_DIR-} ]] || CARGO_TARGET_DIR=$(realpath -m "$CARGO_TARGET_DIR")
[[ -z $(git -C "$repository" status --porcelain) ]] ||
  echo "warning: changes that are not committed are not tested" >&2

# Cargo would take this checkout's build of the project's own crates for that of the commit.
[[ -z ${CARGO_TARGET_DIR-} ]] || rm -rf "$CARGO_TARGET_DIR"/release/.fingerprint/triggerfish-*

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
# No package is named, as in the manual. That works while only one has a binary.
cargo install --locked --git "file://$repository" --root "$scratch/root" 2>&1 | tee log
grep -q 'Compiling triggerfish v' log

triggerfish() {
  env -i HOME="$scratch" PATH=/nowhere TRIGGERFISH_KEYCHAIN=off root/bin/triggerfish "$@"
}
triggerfish demo
mkdir -p .triggerfish
cat >.triggerfish/triggerfish.toml <<'END'
[providers.scripted]
script = [{ when = "ping", steps = [{ say = "pong" }] }]
END
triggerfish chat -m ping | grep -x pong
echo ping | triggerfish chat | grep -x pong
triggerfish audit verify
