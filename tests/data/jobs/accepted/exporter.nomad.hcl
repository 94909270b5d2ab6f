# A metrics exporter on every node, downloaded at a pinned version.
variable "version" {
  type        = string
  description = "Release to download"
  default     = "1.4.2"

  validation {
    condition     = strlen(var.version) > 0 && substr(var.version, 0, 1) != "v"
    error_message = "Give the version without a leading v."
  }
}

variable "collectors" {
  type    = set(string)
  default = ["meminfo", "cpu", "diskstats", "cpu"]
}

locals {
  url     = "https://downloads.invalid/v${var.version}/${local.release}.tar.gz"
  release = "gauge-${var.version}.linux-${attr.cpu.arch}"
}

job "gauge_exporter" {
  region      = "global"
  datacenters = ["*"]
  type        = "system"
  priority    = 90

  constraint {
    attribute = attr.kernel.name
    value     = "linux"
  }
  constraint {
    attribute = "${attr.kernel.version}"
    version   = ">= 3.10"
  }

  update {
    stagger      = "10s"
    max_parallel = 1
  }

  group "exporter" {
    restart {
      attempts = 10
      interval = "5m"
      delay    = "25s"
      mode     = "delay"
    }

    network {
      port "metrics" { static = 9100 }
    }

    task "gauge" {
      driver = "raw_exec"
      user   = "nobody"

      artifact {
        source = local.url
        options { checksum = "md5:0123456789abcdef0123456789abcdef" }
        headers {
          User-Agent = "nomad-${NOMAD_JOB_ID}"
        }
      }

      config {
        command = "local/${local.release}/gauge"
        args = concat(
          ["--listen=:${NOMAD_PORT_metrics}"],
          [for name in var.collectors : "--collector.${name}"],
        )
      }

      service {
        name = "gauge-exporter"
        port = "metrics"
        tags = [
          "metrics",
          "proxy.http.routers.gauge.rule=Host(`${node.unique.name}.example.invalid`)",
        ]
        meta { path = "/metrics" }

        check {
          name     = "alive"
          type     = "http"
          path     = "/metrics"
          interval = "10s"
          timeout  = "2s"
          header {
            Accept = ["text/plain"]
          }
        }
      }

      resources {
        cpu    = 50
        memory = 64
      }
    }
  }
}
