# shellcheck shell=bash
# Sourced by the scripts beside it, with $root set to the checkout. `set_up run` or `set_up dev`
# installs what is missing and sets $venv. It leaves stdin and stdout alone, and when nothing is
# missing it starts no Python and needs no network. Keep to bash 3.2, which macOS ships.

: "${root:?}"
no_cluster=/etc/postgresql-common/createcluster.d/onggi.conf
mise_pin=common/onggi_common/mise.py
xterm_pin=deploy/console/package-lock.json
pip_options=(--quiet --disable-pip-version-check --no-input)
no_wheels=3 # a status of install_on_conda_python

say() {
  printf 'onggi: %s\n' "$*" >&2
}

die() {
  say "$@"
  exit 1
}

have() {
  # An ordinary user's PATH often lacks the folders of nft and ip.
  PATH=$PATH:/usr/sbin:/sbin command -v "$1" >/dev/null
}

set_up() {
  local purpose=$1
  choose_venv
  fingerprint=$(cd "$root" && cat pyproject.toml constraints.txt "$mise_pin" "$xterm_pin" | cksum)
  if [[ -n $(missing_programs "$purpose") ]] || ! is_installed "$purpose"; then
    (install_missing "$purpose") </dev/null >&2
  fi
}

choose_venv() {
  venv=$root/.venv
  # Ownership counts too: root must not leave its files in a user's checkout.
  if [[ -O $root && -w $root ]] && [[ ! -e $venv || (-O $venv && -w $venv) ]]; then
    return
  fi
  local sum
  sum=$(printf %s "$root" | cksum)
  venv=${XDG_CACHE_HOME:-$HOME/.cache}/onggi/venv-${sum%% *}
}

# The venv holds two notes: the checkout that it was made for, and what was last installed in it.
# Each reads "unfinished" while that step runs, which is how an interruption is noticed.
note() {
  if [[ -f $venv/onggi-$1 ]]; then printf %s "$(<"$venv/onggi-$1")"; fi
}

is_installed() {
  [[ -x $venv/bin/python && -x $venv/bin/onggi && $(note checkout) == "$root" ]] || return 1
  case $(note installed) in
    "$1 $fingerprint" | "dev $fingerprint") return 0 ;;
    *) return 1 ;;
  esac
}

missing_programs() {
  local program programs="git rsync ssh"
  if [[ $OSTYPE == linux* ]]; then programs+=" bwrap ip nft nsenter setpriv unshare"; fi
  if [[ $1 == dev ]]; then programs+=" curl git-lfs less openssl shellcheck tmux top vim"; fi
  if [[ $1 == dev && $OSTYPE == linux* ]]; then programs+=" chromium javac skopeo systemd-analyze tinyproxy"; fi
  for program in $programs; do
    have "$program" || echo "$program"
  done
  # Node.js needs it, and so do most agents and Playwright's driver. A minimal Debian lacks it.
  if have apt-get && ! compgen -G '/usr/lib/*/libatomic.so.1' >/dev/null; then echo libatomic1; fi
}

install_missing() {
  local purpose=$1 programs
  cd "$root" || exit
  mkdir -p "$venv" || die "Cannot make $venv. Set XDG_CACHE_HOME to a folder of yours."
  exec 9>>"$venv/onggi-lock"
  wait_for_lock

  programs=$(missing_programs "$purpose")
  # shellcheck disable=SC2086 # one word for each program
  if [[ -n $programs ]] && ! install_programs $programs; then
    [[ $purpose == run ]] || exit 1
    say "Going on without them. A command that needs one will fail."
  fi
  if ! is_installed "$purpose"; then
    venv_works || make_venv
    install_project "$purpose"
  fi
}

wait_for_lock() {
  # The lock belongs to descriptor 9, so it outlasts the helper and ends with this shell.
  if have flock; then
    flock -n 9 || { say "Waiting for another installation to finish." && flock 9; }
  else
    perl -e 'flock(STDIN, 2) or die "flock: $!\n"' <&9
  fi
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

package_of() {
  case $1:$2 in
    *:bwrap) echo bubblewrap ;;
    *:nft) echo nftables ;;
    *:nsenter | *:setpriv | *:unshare) echo util-linux ;;
    *:systemd-analyze) echo systemd ;;
    apt-get:tinyproxy) echo tinyproxy-bin ;; # the program alone, with no daemon
    apt-get:top) echo procps ;;
    *:top) echo procps-ng ;;
    apt-get:javac) echo default-jdk-headless ;;
    dnf:javac) echo java-latest-openjdk-devel ;;
    *:javac) echo jdk-openjdk ;;
    dnf:vim) echo vim-enhanced ;;
    dnf:ip) echo iproute ;;
    *:ip) echo iproute2 ;;
    apt-get:ssh) echo openssh-client ;;
    dnf:ssh) echo openssh-clients ;;
    *:ssh) echo openssh ;;
    dnf:shellcheck) echo ShellCheck ;;
    apt-get:python) echo python3-venv ;;
    dnf:python) echo python3.12 ;;
    *) echo "$2" ;;
  esac
}

install_programs() {
  local manager program packages=()
  for manager in apt-get dnf pacman brew ""; do
    if have "$manager"; then break; fi
  done
  for program; do packages+=("$(package_of "$manager" "$program")"); done
  if [[ -z $manager ]] || { [[ $manager != brew ]] && ((EUID != 0)) && ! have sudo; }; then
    say "Missing: ${packages[*]}. Install them as root, with ${manager:-your package manager}."
    return 1
  fi
  say "Installing ${packages[*]} with $manager."
  # A daemon that a package starts must not inherit the lock.
  case $manager in
    apt-get) apt_install "${packages[@]}" ca-certificates ;;
    dnf) as_root dnf install --assumeyes "${packages[@]}" ;;
    pacman) as_root pacman --sync --needed --noconfirm "${packages[@]}" ;;
    brew) brew install "${packages[@]}" ;;
  esac 9>&- || {
    say "Could not install ${packages[*]}. Install them yourself, with $manager."
    return 1
  }
}

apt_install() {
  # The first try fails on a fresh machine (no package lists) and after an interrupted dpkg.
  # shellcheck disable=SC2016 # expanded by the inner shell
  as_root env DEBIAN_FRONTEND=noninteractive PATH="$PATH:/usr/sbin:/sbin" sh -c '
    try() {
      # With no terminal of its own, dpkg keeps its errors apart from its lines for each package.
      apt-get install -qq --no-install-recommends -o DPkg::Lock::Timeout=300 -o Dpkg::Use-Pty=0 \
        "$@" >/dev/null
    }
    try "$@" 2>/dev/null || { dpkg --configure --pending; apt-get update -qq; try "$@"; }
  ' sh "$@"
}

find_python() {
  local python
  # The system's comes first. It is an optimised build, and what pyenv compiles by default is not.
  for python in {/usr/bin/,}python3 python3.{13,12,11,14,15} {/usr/local,/opt/homebrew}/bin/python3; do
    if "$python" -Ic 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
      echo "$python"
      return
    fi
  done
  have uv && uv python find --system --no-project '>=3.11' 2>/dev/null
}

venv_works() {
  # A venv with no note is one that a developer made by hand.
  [[ -z $(note checkout) || $(note checkout) == "$root" ]] &&
    "$venv/bin/python" -Ic 'import pip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null
}

make_venv() {
  local python
  python=$(find_python) || { install_programs python && python=$(find_python); } ||
    die "Python 3.11 or newer is needed, with its venv module. Install it with your package" \
      "manager, or with \`uv python install 3.12\`, then run this again."
  echo unfinished >"$venv/onggi-checkout"
  rm -rf "${venv:?}"/{bin,include,lib,lib64,pyvenv.cfg,onggi-installed}
  "$python" -Im venv "$venv" || die "Could not make a virtual environment in $venv."
}

install_project() {
  local purpose=$1 project=. options=("${pip_options[@]}")
  if [[ $purpose == dev ]]; then project='.[dev]'; fi
  # After an interruption, pip would mistake a half-unpacked package for an installed one.
  if [[ $(note installed) == unfinished ]]; then options+=(--ignore-installed); fi
  say "Installing Python packages into $venv."
  echo unfinished >"$venv/onggi-installed"
  printf %s "$root" >"$venv/onggi-checkout"
  "$venv/bin/python" -Im pip install "${options[@]}" -c constraints.txt --editable "$project" ||
    die "pip failed, for the reason above. Once that is fixed, run this again."
  # A server downloads mise by itself, but the tests' servers have no network.
  if [[ $purpose == dev && $OSTYPE == linux* ]]; then
    "$venv/bin/python" -Im onggi_common.mise ||
      die "The tests need mise. Once the above is fixed, run this again."
  fi
  echo "$purpose $fingerprint" >"$venv/onggi-installed"
}

# The store's tests start a PostgreSQL server of their own.
set_up_postgresql() {
  if compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null; then return; fi
  say "Installing postgresql with apt-get."
  {
    # With no cluster of the package's own, there is no daemon to start.
    as_root mkdir -p /etc/postgresql-common/createcluster.d
    echo "create_main_cluster = false" | as_root tee "$no_cluster" >/dev/null
    local status=0
    apt_install postgresql || status=$?
    as_root rm "$no_cluster"
    ((status == 0)) || die "Could not install postgresql, for the reason above."
  } </dev/null >&2
}

# The tests of images start a registry server of their own. Its package would start a daemon too.
set_up_registry() {
  have mmdebstrap || install_programs mmdebstrap </dev/null >&2
  if [[ -x $venv/registry/usr/bin/docker-registry ]]; then return; fi
  say "Unpacking docker-registry into $venv."
  (
    mkdir -p "$venv/registry" && cd "$venv/registry" || exit
    apt-get download -qq docker-registry 2>/dev/null ||
      { as_root apt-get update -qq && apt-get download -qq docker-registry; } || exit
    dpkg-deb --extract docker-registry_*.deb . && rm docker-registry_*.deb
  ) </dev/null >&2 || die "Could not get docker-registry, for the reason above."
}

# `set_up_conda NAME VERSION PROGRAM` installs a program that tests need into $venv/NAME.
set_up_conda() {
  local name=$1 package=$1=$2 prefix=$venv/$1 program=$venv/$1/bin/$3
  if [[ -x $program && $(note "$name") == "$package" ]]; then return; fi
  have micromamba || die "The tests need $name, which comes from conda-forge." \
    "Install micromamba, then run this again."
  say "Installing $package with micromamba."
  (
    exec 9>>"$venv/onggi-lock"
    wait_for_lock
    if [[ -x $program && $(note "$name") == "$package" ]]; then exit; fi
    rm -rf "$prefix"
    micromamba create -q -y -p "$prefix" --override-channels -c conda-forge "$package" ||
      die "Could not install $package, for the reason above."
    echo "$package" >"$venv/onggi-$name"
  ) </dev/null >&2
}

# Makes $newest, a second venv, on the newest stable Python that conda-forge has. It is made again
# whenever the first one is, and shares that one's servers.
set_up_newest_python() {
  newest=$venv/newest
  if [[ -x $newest/bin/python && $(note newest) == "$root $fingerprint" ]]; then return; fi
  have micromamba || die "The newest Python comes from conda-forge. Install micromamba first."
  (
    exec 9>>"$venv/onggi-lock"
    wait_for_lock
    if [[ -x $newest/bin/python && $(note newest) == "$root $fingerprint" ]]; then exit; fi
    cd "$root" || exit
    rm -f "$venv/onggi-newest"
    local minor status=0
    install_on_conda_python python || status=$?
    # A Python comes out weeks before every library has a wheel for it. That is no fault of ours.
    if ((status == no_wheels)); then
      minor=$(minor_version "$newest/bin/python")
      say "Some pinned library has no wheel for Python $minor yet, so the one before it is used."
      install_on_conda_python "python<$minor.0a0" || exit
    elif ((status)); then
      exit "$status"
    fi
    ln -s ../oidc-provider ../openssh ../registry ../seaweedfs "$newest"
    echo "$root $fingerprint" >"$venv/onggi-newest"
  ) </dev/null >&2
}

install_on_conda_python() {
  local log=$newest/pip.log
  say "Installing the newest $1 with micromamba, and Python packages into $newest."
  rm -rf "$newest"
  micromamba create -q -y -p "$newest/python" --override-channels -c conda-forge "$1" ||
    die "Could not install $1, for the reason above."
  "$newest/python/bin/python" -Im venv "$newest" || die "Could not make a venv in $newest."
  if ! "$newest/bin/python" -Im pip install "${pip_options[@]}" --no-compile --only-binary :all: \
    -c constraints.txt --editable '.[dev]' 2>"$log"; then
    cat "$log"
    if grep -qE 'No matching distribution|ResolutionImpossible' "$log"; then return "$no_wheels"; fi
    die "pip failed, for the reason above. Once that is fixed, run this again."
  fi
  "$newest/bin/python" -Im onggi_common.mise || exit
}

minor_version() {
  "$1" -Ic 'import sys; print(*sys.version_info[:2], sep=".")'
}

# The sign-in tests start an OpenID provider of their own.
set_up_oidc_provider() {
  local package=oidc-provider@9.13.3 prefix=$venv/oidc-provider
  if [[ -d $prefix && $(note oidc-provider) == "$package" ]]; then return; fi
  say "Installing $package with npm."
  (
    exec 9>>"$venv/onggi-lock"
    wait_for_lock
    have npm || install_programs npm || exit
    npm install --loglevel=error --no-audit --no-fund --ignore-scripts --prefix "$prefix" \
      "$package" || die "Could not install $package, for the reason above."
    echo "$package" >"$venv/onggi-oidc-provider"
  ) </dev/null >&2
}
