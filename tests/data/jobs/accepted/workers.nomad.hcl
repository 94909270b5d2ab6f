variable "queues" {
  type = map(object({ count = number, urgent = bool }))
  default = {
    mail   = { count = 2, urgent = true }
    resize = { count = "1", urgent = false }
  }
}

variable "ports" {
  type    = list(string)
  default = ["http", "admin-ui"]
}

variable "debug" { default = false }

locals {
  common_env = {
    LOG_LEVEL   = var.debug ? "debug" : "info"
    "APP.QUEUES" = join(",", keys(var.queues))
  }
}

job "workers" {
  namespace = "shop"
  meta = {
    "team.name" = "orders"
    revision    = 7
  }

  spread {
    attribute = "${node.datacenter}"
    weight    = 50
    target "dc1" { percent = 100 }
  }

  affinity {
    attribute = "${meta.rack}"
    regexp    = "^r[0-9]$"
    weight    = -20
  }

  dynamic "group" {
    for_each = var.queues
    labels   = ["queue-${group.key}"]

    content {
      count          = group.value.count
      shutdown_delay = "5s"

      constraint {
        operator = "distinct_hosts"
        value    = "false"
      }

      update {
        canary           = 1
        auto_revert      = true
        auto_promote     = true
        min_healthy_time = "1.5s"
      }

      network {
        mode = "host"
        dynamic "port" {
          for_each = var.ports
          iterator = each
          labels   = [each.value]
          content {}
        }
      }

      service {
        provider = "nomad"
        port     = "http"
        check_restart {
          limit = 3
          grace = "90s"
        }
        check {
          type     = "tcp"
          port     = "admin-ui"
          interval = "5s"
          timeout  = "1s"
        }
      }

      task "worker" {
        driver = "raw_exec"
        leader = true
        env    = merge(local.common_env, { QUEUE = upper(group.key) })

        config {
          command = "/usr/bin/python3"
          args    = compact(["-m", "worker", group.value.urgent ? "--urgent" : ""])
        }

        dynamic "template" {
          for_each = fileset("files", "*.txt")
          content {
            data          = file("files/${template.value}")
            destination   = "local/${basename(template.key)}"
            change_mode   = "signal"
            change_signal = "SIGHUP"
          }
        }

        resources {
          memory     = 2 * 128
          memory_max = group.value.urgent ? 1024 : null
        }
      }

      task "ship-logs" {
        driver = "raw_exec"
        lifecycle {
          hook    = "poststart"
          sidecar = true
        }
        restart { attempts = 5 }
        config {
          command = "tail"
          args    = ["-F", "${NOMAD_ALLOC_DIR}/logs/worker.stdout.0"]
        }
      }
    }
  }
}
