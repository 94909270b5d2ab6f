# A client, as people write one.
region     = "europe"
datacenter = "east"
name       = "worker-1"
data_dir   = "/opt/nomad/data"
log_level  = "debug"

advertise {
  http = "{{ GetInterfaceIP \"eth0\" }}"
}

client {
  enabled           = true
  servers           = ["10.0.0.1", "nomad.example:14647",]
  node_class        = "small" // until the new disks come
  node_pool         = "trial"
  network_interface = "lo"

  server_join {
    retry_join = [
      "10.0.0.2:4647", # the second
      "provider=aws tag_key=nomad secret_access_key=hunter2",
    ]
    retry_interval = "15s"
  }

  meta {
    "rack.row" = 7
    Owner      = "Zoë"
    spot       = true
  }

  options = {
    "driver.allowlist" = "raw_exec"
  }

  /* for the system */
  reserved {
    cpu            = 500
    memory         = "256"
    reserved_ports = "22, 8500-8600"
    cores          = "0"
  }

  host_volume "data" {
    path      = "/no/such/data"
    read_only = false
  }
}

plugin "raw_exec" {
  config { enabled = true }
}

vault {
  token = "hunter2"
}
