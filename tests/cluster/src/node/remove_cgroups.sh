# Removes the cgroups of the containers that were killed with the node in the folder $1.
# No namespace takes these along. They are named after the containers, as are containerd's bundles.
for bundle in "$1"/state/io.containerd.runtime.v2.task/k8s.io/*; do
    id=${bundle##*/}
    # Version 2 has one hierarchy, and version 1 has one for each controller.
    for cgroup in /sys/fs/cgroup/k8s.io/"$id" /sys/fs/cgroup/*/k8s.io/"$id"; do
        # A cgroup is busy until its last process has finished dying.
        for _ in $(seq 100); do
            [ -d "$cgroup" ] && ! rmdir "$cgroup" || break
            sleep 0.1
        done
    done
done

# This fails, as it should, while another node has containers.
rmdir /sys/fs/cgroup/k8s.io /sys/fs/cgroup/*/k8s.io
