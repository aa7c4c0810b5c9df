#!/usr/bin/env bash
# Builds localhost/onggi-{workspace,controller}:test from the working tree, and loads them into the
# test cluster if it is up. An image whose sources have not changed is skipped.
# Building needs the package mirrors, so do not run this under `cluster.sh exec`.
#
#   images.sh [workspace] [controller]
set -euo pipefail

here=$(dirname -- "$(readlink -f -- "${BASH_SOURCE[0]}")")
cluster=$here/cluster.sh
state=${K8S_ROOT:-/tmp/k8s}
cd "$here/../../.."

# A digest of the Containerfile and of all that it copies from the working tree.
digest() {
  local sources
  mapfile -t sources < <(awk '$1 == "COPY" && !/--from=/ {
    for (i = 2; i < NF; i++) if ($i !~ /^--/) print $i }' "$1")
  find "$1" "${sources[@]}" -name __pycache__ -prune -o -type f -print0 |
    LC_ALL=C sort -z | xargs -0 sha256sum | sha256sum
}

holds() { [[ -e $1 && $(<"$1") == "$2" ]]; }

(($#)) || set -- workspace controller
mkdir -p "$state"
exec 8>"$state/images.lock"
flock 8

for part; do
  file=deploy/$part.Containerfile image=onggi-$part:test
  built=$state/build/$part.digest loaded=$state/run/$part.digest
  wanted=$(digest "$file")
  if ! holds "$built" "$wanted"; then
    base=$("$cluster" base-image)
    "$cluster" build "$image" . -f "$file" --build-arg "BASE=$base" \
      --build-arg NODE_EXTRA_CA_CERTS=/run/host-ca.crt \
      --build-arg "NPM_CONFIG_REGISTRY=$(npm config get registry)" >/dev/null
    echo "$wanted" >"$built"
  fi
  if [[ -e $state/run/complete ]] && ! holds "$loaded" "$wanted"; then
    "$cluster" load-image "$image"
    echo "$wanted" >"$loaded"
  fi
done
