# shellcheck shell=bash
# Azurite, with the container "lake". The account is "test", and its key is "testkey" in Base64.

: "${cache:?}" "${run:?}"
azurite_version=3.35.0
azurite_home=$cache/azurite-$azurite_version

fetch_azure() {
  need node "Node.js 20 or later, with npm"
  cached "$azurite_home" npm "Node.js 20 or later, with npm" \
    npm install --prefix . --ignore-scripts --no-audit --no-fund "azurite@$azurite_version"
}

start_azure() {
  azure_port=$(free_port)
  launch azure exec env AZURITE_ACCOUNTS=test:dGVzdGtleQ== "$azurite_home/node_modules/.bin/azurite-blob" \
    --blobHost 127.0.0.1 --blobPort "$azure_port" --inMemoryPersistence --disableTelemetry --skipApiVersionCheck --silent
  offer AZURE "http://127.0.0.1:$azure_port/test"
}

ready_azure() {
  local date version=x-ms-version:2021-08-06 signature
  date=x-ms-date:$(LC_ALL=C date -u '+%a, %d %b %Y %H:%M:%S GMT')
  # Azure signs the method, eleven standard headers that are all empty here, its own headers, and the resource.
  signature=$(printf 'PUT\n\n\n\n\n\n\n\n\n\n\n\n%s\n%s\n/test/test/lake\nrestype:container' "$date" "$version" |
    openssl dgst -sha256 -hmac testkey -binary | openssl base64)
  curl --silent --show-error --fail --noproxy '*' --request PUT --header "$date" --header "$version" \
    --header "Authorization: SharedKey test:$signature" "http://127.0.0.1:$azure_port/test/lake?restype=container"
}
