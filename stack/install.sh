# shellcheck shell=bash
# Installs what is missing. Servers are unpacked rather than installed: that needs no root, and starts
# no system service on a usual port.

# COMMAND:PACKAGE. The versions are Debian 12's; stack/java/pom.xml pins Kafka and Debezium.
SERVER_PACKAGES=(
  "initdb:postgresql-$POSTGRES_MAJOR"
  "redis-server:redis-server=5:7.0.*"
  "prometheus:prometheus=2.42.*"
  "shellcheck:shellcheck"
)
BUILD_PACKAGES=(cc:build-essential g++:build-essential make:make curl:curl pkg-config:pkg-config
  java:openjdk-17-jre-headless mvn:maven)

missing_packages() {
  local entry
  for entry in "$@"; do
    command -v "${entry%%:*}" >/dev/null || printf '%s\n' "${entry#*:}"
  done
}

require_apt() {
  command -v apt-get >/dev/null || die "./dev installs with apt-get. Put these on PATH, or use Compose: $*"
}

install_build_tools() {
  local packages as_root=()
  mapfile -t packages < <(missing_packages "${BUILD_PACKAGES[@]}")
  [ -e /usr/include/zlib.h ] || packages+=(zlib1g-dev)
  if [ ${#packages[@]} -gt 0 ]; then
    require_apt "${packages[@]}"
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    say "Installing ${packages[*]}"
    "${as_root[@]}" apt-get -qq update >&2
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "${packages[@]}" >&2
  fi
  command -v cargo >/dev/null || die "Rust is missing: install it from https://rustup.rs"
}

unpack_servers() {
  local packages work=$TOOLS/apt deb
  mapfile -t packages < <(missing_packages "${SERVER_PACKAGES[@]}")
  [ ${#packages[@]} -gt 0 ] || return 0
  require_apt "${packages[@]}"
  say "Unpacking ${packages[*]}"
  mkdir -p "$work"/{lists,archives}/partial "$UNPACKED"
  local apt=(apt-get -qq -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" -o Debug::NoLocking=1
    -o APT::Update::Post-Invoke::=true)
  "${apt[@]}" update >&2
  "${apt[@]}" install --download-only --no-install-recommends "${packages[@]}" >&2 ||
    die "could not download ${packages[*]}. Off Debian 12, put those programs on PATH, or use Compose."
  for deb in "$work"/archives/*.deb; do dpkg-deb --extract "$deb" "$UNPACKED"; done
  rm -rf "$work"
}

copy_jars() {
  mvn --quiet --batch-mode --file stack/java/pom.xml --activate-profiles "$1" dependency:copy-dependencies \
    -DincludeScope=runtime -DoutputDirectory="$2" >&2
}

fetch_jars() {
  [ ! -d "$JARS" ] || return 0
  say "Fetching Kafka and Debezium"
  copy_jars kafka "$JARS.partial/kafka"
  copy_jars debezium "$JARS.partial/plugins/debezium"
  mv "$JARS.partial" "$JARS"
}

install_all() {
  mkdir -p "$TOOLS"
  install_build_tools
  unpack_servers
  fetch_jars
}

build_release() {
  install_all
  cargo build --release --locked "${@/#/--package=}"
}
