# shellcheck shell=bash
# helm, kubectl, etcd and kube-apiserver on PATH, for the test of the chart to start.

: "${cache:?}"
kubernetes_version=1.34.3 helm_version=4.2.0 etcd_version=3.4.16
kubernetes_home=$cache/kubernetes-$kubernetes_version-helm-$helm_version-etcd-$etcd_version

fetch_kubernetes() {
  from_conda "$kubernetes_home" "kubernetes-server=$kubernetes_version" "kubernetes-client=$kubernetes_version" \
    "kubernetes-helm=$helm_version" "etcd=$etcd_version"
}

start_kubernetes() { offer_programs "$kubernetes_home"/env/bin/{helm,kubectl,etcd,kube-apiserver}; }
