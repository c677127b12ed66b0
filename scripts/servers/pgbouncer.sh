# shellcheck shell=bash
# PgBouncer on PATH, for tests to start: the system's, or Debian's package unpacked without being installed.

: "${cache:?}"
pgbouncer_home=$cache/pgbouncer

fetch_pgbouncer() {
  if pgbouncer_program=$(PATH=$PATH:/usr/sbin command -v pgbouncer); then return; fi
  cached "$pgbouncer_home" apt-get "PgBouncer (the package pgbouncer)" unpack_pgbouncer
  pgbouncer_program=$pgbouncer_home/pgbouncer
}

unpack_pgbouncer() {
  local libraries package
  mapfile -t libraries < <(apt-cache depends pgbouncer | awk '$1 == "Depends:" && $2 ~ /^lib(event|c-?ares)/ { print $2 }')
  apt-get download pgbouncer "${libraries[@]}" || return
  for package in ./*.deb; do dpkg-deb --extract "$package" . || return; done
  printf '#!/usr/bin/env bash\nLD_LIBRARY_PATH=%q exec %q "$@"\n' "$(echo "$PWD"/usr/lib/*-linux-*)" "$PWD/usr/sbin/pgbouncer" >pgbouncer
  chmod +x pgbouncer && ./pgbouncer --version
}

start_pgbouncer() { offer_programs "$pgbouncer_program"; }
