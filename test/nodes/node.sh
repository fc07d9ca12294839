#!/bin/bash
# PID 1 of a node, in new mount, UTS, IPC and PID namespaces.
#
#   node.sh DATA LOGS NAME ADDRESS POD_RANGE KUBELET KUBE_PROXY CGROUP...
#
# Each CGROUP is CONTROLLERS:DIRECTORY. cgroup v2 has one, with no controllers.
set -euo pipefail
data=$1 logs=$2 name=$3 address=$4 pods=$5 kubelet=$6 proxy=$7 cgroups=("${@:8}")
(($$ == 1))

if [[ ! -v NODE_IN_CGROUP ]]; then
	for cgroup in "${cgroups[@]}"; do
		dir=${cgroup#*:}
		mkdir -p "$dir"
		if [[ ${cgroup%%:*} == *cpuset* ]]; then
			cat "$dir/../cpuset.cpus" >"$dir/cpuset.cpus"
			cat "$dir/../cpuset.mems" >"$dir/cpuset.mems"
		fi
		echo 0 >"$dir/cgroup.procs"
	done
	NODE_IN_CGROUP=1 exec unshare --cgroup bash "$0" "$@"
fi

umount --recursive /sys/fs/cgroup
if [[ ${cgroups[0]} == :* ]]; then
	# Only a cgroup with no process of its own can hand controllers down.
	mount -t cgroup2 cgroup2 /sys/fs/cgroup
	mkdir /sys/fs/cgroup/init
	echo 0 >/sys/fs/cgroup/init/cgroup.procs
	sed -E 's/[^ ]+/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
else
	mount -t tmpfs tmpfs /sys/fs/cgroup
	for cgroup in "${cgroups[@]}"; do
		controllers=${cgroup%%:*}
		mount --mkdir -t cgroup -o "${controllers/#name=/none,name=}" cgroup "/sys/fs/cgroup/${controllers#name=}"
	done
fi

mkdir -p "$data/lib"
mount -t tmpfs tmpfs /run
mount --bind "$data/lib" /var/lib
mount --bind "$logs" /var/log
echo "$name" >/proc/sys/kernel/hostname

# The kubelet insists on these machine-wide settings, so it sees private copies.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
	kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
	copy=$(mktemp -p /run)
	echo "${setting#*=}" >"$copy"
	mount --bind "$copy" "/proc/sys/${setting%=*}"
done
mount --make-rshared /

mkdir -p /run/node/{cni,plugins,refused}
cd /run/node

# No container starts in a namespace that has a file in refused/.
cat >runc <<'EOF'
#!/bin/sh
for argument; do
	if [ "$previous" = --bundle ]; then
		for file in /run/node/refused/*; do
			if [ -e "$file" ] && grep -qF "\"io.kubernetes.cri.sandbox-namespace\":\"${file##*/}\"" "$argument/config.json"; then
				echo "the test keeps ${file##*/} down" >&2
				exit 1
			fi
		done
	fi
	previous=$argument
done
exec runc "$@"
EOF
chmod +x runc

# Routed, so that all that a pod sends passes the node's nftables.
cat >cni/pods.conflist <<EOF
{"cniVersion": "1.0.0", "name": "pods", "plugins": [
  {"type": "ptp", "ipam": {"type": "host-local", "dataDir": "/run/node/ipam", "subnet": "$pods", "routes": [{"dst": "0.0.0.0/0"}]}}
]}
EOF

# The plugin also keeps each namespace's addresses in a set, for rules to name.
ln -s /usr/lib/cni/{host-local,loopback} plugins/
cat >plugins/ptp <<'EOF'
#!/bin/bash
set -e
result=$(/usr/lib/cni/ptp) || { echo "$result"; exit 1; }
if [[ $CNI_COMMAND == ADD && $CNI_ARGS =~ K8S_POD_NAMESPACE=([^;]+) ]]; then
	set=pods-${BASH_REMATCH[1]}
	[[ $result =~ \"address\":\ *\"([0-9.]+) ]]
	nft "add set ip node $set { type ipv4_addr; }; add element ip node $set { ${BASH_REMATCH[1]} }"
fi
echo "$result"
EOF
chmod +x plugins/ptp

# Nothing answers there without Fleet.StartRegistry.
registry=${address%.*}.1:5000
mkdir -p "registries/$registry"
echo "[host.\"http://$registry\"]" >"registries/$registry/hosts.toml"

cat >containerd.toml <<EOF
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "registry.example.com/pause:dev"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {bin_dir = "/run/node/plugins", conf_dir = "/run/node/cni"}
registry = {config_path = "/run/node/registries"}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {BinaryName = "/run/node/runc"}
EOF

cat >kubelet.yaml <<EOF
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
protectKernelDefaults: true
makeIPTablesUtilChains: false
oomScoreAdj: 0
maxOpenFiles: $(ulimit -Hn)
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 1Mi}
resolvConf: ""
clusterDNS: [10.96.0.10] # nothing answers there without Options.DNS
clusterDomain: cluster.local
volumePluginDir: /var/lib/kubelet/flexvolume
syncFrequency: 10s # how soon a pod sees a changed Secret
EOF

containerd --config containerd.toml &>>/var/log/containerd.log &
until [[ -S /run/containerd/containerd.sock ]]; do
	kill -0 $!
	sleep 0.1
done
"$kubelet" --config kubelet.yaml --kubeconfig "$data/kubeconfig" --node-ip "$address" &>>/var/log/kubelet.log &
"$proxy" --kubeconfig "$data/kubeconfig" --proxy-mode nftables --cluster-cidr "$pods" \
	--oom-score-adj 0 --conntrack-max-per-core 0 &>>/var/log/kube-proxy.log &

# If one of the three exits, so does the node.
wait -n || true
tail -n 5 /var/log/{containerd,kubelet,kube-proxy}.log
exit 1
