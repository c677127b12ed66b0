# shellcheck shell=bash
# MinIO, with the bucket "lake". The key is "testkey" and its secret "testsecret".

: "${cache:?}" "${run:?}"
minio_version=2025.01.20.14.49.07
minio_home=$cache/minio-$minio_version

fetch_s3() { from_conda "$minio_home" "minio-server=$minio_version"; }

start_s3() {
  s3_address=127.0.0.1:$(free_port)
  launch s3 exec env MINIO_ROOT_USER=testkey MINIO_ROOT_PASSWORD=testsecret MINIO_BROWSER=off MINIO_UPDATE=off \
    "$minio_home/env/bin/minio" server "$run/s3" --address "$s3_address" --certs-dir "$run/s3-certs"
  offer S3 "http://$s3_address"
}

ready_s3() {
  curl --silent --show-error --fail --noproxy '*' --request PUT --user testkey:testsecret \
    --aws-sigv4 aws:amz:us-east-1:s3 --header 'x-amz-content-sha256: UNSIGNED-PAYLOAD' "http://$s3_address/lake"
}
