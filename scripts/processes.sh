# shellcheck shell=bash
# Starting, awaiting and stopping servers, and telling the tests about them. Sourced by test-servers.

: "${run:?}"

# offer NAME VALUE sets REGLAZE_TEST_NAME for the tests.
offer() { printf 'export REGLAZE_TEST_%s=%q\n' "$1" "$2" >>"$run/env.partial"; }
offer_folder() { printf "export PATH=%q:\"\$PATH\"\n" "$1" >>"$run/env.partial"; }
offer_programs() { ln -s "$@" "$run/bin/"; }

# Below the range that the system hands out, so that no client takes the port before its server has bound it.
free_port() {
  local port
  while true; do
    port=$((20000 + RANDOM % 12000))
    if ! grep -qsx "$port" "$run/ports" && ! (: <"/dev/tcp/127.0.0.1/$port") 2>/dev/null; then break; fi
  done
  echo "$port" | tee -a "$run/ports"
}

# launch NAME COMMAND... runs a server in a process group of its own.
launch() {
  local name=$1
  shift
  set -m
  (cd "$run" && "$@") </dev/null >"$run/$name.log" 2>&1 &
  set +m
  echo "$! $(born "$!")" >"$run/pids/$name"
  disown
}

# An id is reused, so a process is known by its id and the time at which it started.
born() { TZ=UTC LC_ALL=C ps -o lstart= -p "$1" | tr -d ' ' || true; }

alive() {
  local pid time
  read -r pid time <"$run/pids/$1"
  [[ $time && $(born "$pid") == "$time" && $(ps -o stat= -p "$pid") != Z* ]]
}

all_alive() {
  local file
  for file in "$run"/pids/*; do
    if [[ -f $file ]]; then alive "${file##*/}" || return; fi
  done
}

await() {
  local deadline=$((SECONDS + 300))
  until "ready_$1" >"$run/$1.ready.log" 2>&1; do
    if ! alive "$1" || ((SECONDS > deadline)); then
      tail -n 20 "$run/$1.log" "$run/$1.ready.log" >&2
      fail "$1 did not start"
    fi
    sleep 0.5
  done
}

stop_all() {
  local file pid
  # PostgreSQL leaves its process group, and shared memory if it is killed. Tests start private ones under tmp/.
  while read -r file; do
    if read -r pid <"$file" && [[ $(ps -o comm= -p "$pid") == *postgres ]]; then
      kill -QUIT "$pid" 2>/dev/null || true
      await_end "$pid"
    fi
  done < <(find "$run" -name postmaster.pid 2>/dev/null)
  # The data is thrown away, so the others need no orderly end.
  for file in "$run"/pids/*; do
    if [[ -f $file ]] && alive "${file##*/}"; then
      read -r pid _ <"$file"
      kill -KILL -- "-$pid" 2>/dev/null || true
      await_end "$pid"
    fi
  done
}

await_end() {
  local state
  for _ in {1..100}; do
    if ! state=$(ps -o stat= -p "$1") || [[ $state == Z* ]]; then return 0; fi
    sleep 0.1
  done
}
