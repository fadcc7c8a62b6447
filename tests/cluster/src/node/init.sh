# The first process of the node's PID and mount namespaces, run in the node's folder.
# Usage: sh init.sh CONTAINERD KUBELET [KUBELET_FLAG...]
set -eu

# The programs may be in a folder that is about to be hidden.
touch containerd kubelet
mount --no-mtab --bind "$1" containerd
mount --no-mtab --bind "$2" kubelet
shift 2

# Both keep sockets, network namespaces and logs at fixed paths in these folders.
for folder in /run /var/lib /var/log; do
    mount --no-mtab -t tmpfs tmpfs "$folder"
done

# The kubelet sets these for the whole machine. Let it write to copies.
for setting in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops \
    kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
    copy=$(mktemp -p /run)
    cat "/proc/sys/$setting" >"$copy"
    mount --no-mtab --bind "$copy" "/proc/sys/$setting"
done

./containerd --config containerd.toml &
until [ -S containerd.sock ]; do
    kill -0 $! # Ends the script if containerd has exited.
    sleep 0.1
done

# The shell stays, to reap the orphans that containerd's shims become.
./kubelet "$@" &
wait $!
