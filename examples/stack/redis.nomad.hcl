# Redis on a free port, with data that passes to each replacement. See docs/stack.md.
# It has no password, so it listens on loopback alone.

variable "maxmemory" {
  default = "32mb"
}

job "redis" {
  group "db" {
    ephemeral_disk {
      sticky = true
    }

    network {
      port "redis" {}
    }

    service {
      name     = "redis"
      provider = "nomad"
      port     = "redis"
      address  = "127.0.0.1"
    }

    task "server" {
      driver = "raw_exec"

      config {
        command = "redis-server"
        args = [
          "--bind", "127.0.0.1",
          "--port", "${NOMAD_PORT_redis}",
          "--dir", "${NOMAD_ALLOC_DIR}/data",
          "--appendonly", "yes",
          "--maxmemory", var.maxmemory,
        ]
      }

      resources {
        memory = 128
      }
    }
  }
}
