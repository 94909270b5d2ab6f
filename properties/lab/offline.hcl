# Left alone, Nomad asks the cloud metadata services, the update server, Consul, Vault and the
# Docker socket.
bind_addr            = "127.0.0.1"
disable_update_check = true

advertise {
  http = "127.0.0.1"
  rpc  = "127.0.0.1"
  serf = "127.0.0.1"
}

consul {
  auto_advertise   = false
  server_auto_join = false
  client_auto_join = false
}

vault {
  enabled = false
}

client {
  network_interface = "lo"
  cpu_total_compute = 100000
  options = {
    # An allowlist, so that a fingerprinter which a later release adds stays off.
    "fingerprint.allowlist" = "arch,cgroup,cpu,host,memory,network,nomad,signal,storage"
    "fingerprint.denylist"  = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault,cni,bridge"
    "driver.allowlist"      = "raw_exec"
  }
}

# The Docker plugin is set up, and dials its socket, even when the allowlist leaves it out.
# A network namespace does not stop that. Nothing can exist beneath /dev/null.
plugin "docker" {
  config {
    endpoint = "unix:///dev/null/docker.sock"
    gc {
      dangling_containers {
        enabled = false
      }
    }
  }
}
