# Given to every Nomad agent of the lab. Left alone, Nomad asks the cloud metadata services,
# the update server, Consul, Vault and the Docker socket.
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

client {
  network_interface = "lo"
  cpu_total_compute = 100000
  options = {
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault,cni,bridge"
    "driver.allowlist"     = "raw_exec"
  }
}

plugin "raw_exec" {
  config {
    enabled    = true
    no_cgroups = true
  }
}
