# Set CNI_PATH if the CNI plugins are elsewhere. From Nomad 1.9 on, they must name their version.
mkdir -p /var/lib/cni && mount -t tmpfs cni /var/lib/cni || exit 2
cat >config/network.hcl <<END
client {
  cni_path = "${CNI_PATH:-/opt/cni/bin}"
  options = {
    "fingerprint.allowlist" = "arch,cgroup,cpu,host,memory,network,nomad,signal,storage,bridge,cni,plugins_cni"
    "fingerprint.denylist"  = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
  }
}
END
