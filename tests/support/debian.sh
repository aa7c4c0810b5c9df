#!/usr/bin/env bash
# Prints the path of a small Debian 12 root file system, which it first builds if need be.
# It has curl and ssh, and no Python, git, rsync or fakeroot. Building needs Debian 12 and root.
set -euo pipefail

folder=${XDG_CACHE_HOME:-$HOME/.cache}/onggi
archive=$folder/debian-12.tar
mkdir -p "$folder"
exec 7>"$archive.lock"
flock 7
if [[ ! -e $archive ]]; then
  sources=/etc/apt/sources.list.d/debian.sources
  [[ -e $sources ]] || sources=/etc/apt/sources.list
  # The host's network settings are lent to the build, and never stored in the archive.
  apt-config dump | grep -E '^Acquire::(Check-|https?::)' >"$folder/apt.conf" || true
  # shellcheck disable=SC2016 # expanded by mmdebstrap's shell
  unshare -m mmdebstrap --quiet --mode=root --variant=minbase --include=curl,openssh-client \
    --aptopt="$folder/apt.conf" \
    --dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
    --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-include=/usr/share/doc/*/copyright' \
    --dpkgopt=force-unsafe-io \
    --customize-hook='cd "$1" && rm -f etc/apt/apt.conf.d/99mmdebstrap etc/resolv.conf etc/hostname' \
    bookworm "$folder/draft.tar" "$sources" >&2 </dev/null
  mv "$folder/draft.tar" "$archive"
fi
echo "$archive"
