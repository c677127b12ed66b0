# shellcheck shell=bash
# MySQL, with an empty database called "test".

: "${cache:?}" "${run:?}"
mysql_version=9.6.0
mysql_home=$cache/mysql-$mysql_version

fetch_mysql() { from_conda "$mysql_home" "mysql-server=$mysql_version" "mysql-client=$mysql_version"; }

start_mysql() {
  mysql_port=$(free_port)
  launch mysql run_mysql
  offer MYSQL "mysql://root@127.0.0.1:$mysql_port/test"
  offer_programs "$mysql_home"/env/bin/{mysql,mysqld}
}

run_mysql() {
  local server=("$mysql_home/env/bin/mysqld" --no-defaults --datadir="$run/mysql" --user="$(id -un)" --performance-schema=OFF)
  "${server[@]}" --initialize-insecure
  exec "${server[@]}" --bind-address=127.0.0.1 --port="$mysql_port" --socket="$run/mysql.sock" --mysqlx=OFF
}

ready_mysql() {
  "$mysql_home/env/bin/mysql" --no-defaults --host=127.0.0.1 --port="$mysql_port" --user=root \
    --execute='CREATE DATABASE IF NOT EXISTS test'
}
