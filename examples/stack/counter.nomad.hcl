# The app, which is updated one instance at a time. See docs/stack.md.

variable "release" {
  default = "1"
}

variable "instances" {
  default = 2
}

job "counter" {
  update {
    max_parallel     = 1
    min_healthy_time = "2s"
    healthy_deadline = "30s"
    auto_revert      = true
  }

  group "web" {
    count = var.instances

    # An instance leaves the catalogue first, and serves on while the proxy learns of that.
    shutdown_delay = "2s"

    network {
      port "http" {}
    }

    restart {
      attempts = 1
      delay    = "1s"
      mode     = "fail"
    }

    service {
      name     = "counter"
      provider = "nomad"
      port     = "http"

      check {
        type     = "http"
        path     = "/health"
        interval = "1s"
        timeout  = "1s"
      }
    }

    task "server" {
      driver = "raw_exec"

      config {
        command = "python3"
        args    = ["local/counter.py"]
      }

      env {
        RELEASE = var.release
        HOST    = "${NOMAD_IP_http}"
        PORT    = "${NOMAD_PORT_http}"
      }

      template {
        destination = "local/counter.py"
        data        = file("counter.py")
      }

      template {
        destination = "local/redis-address"
        change_mode = "noop"
        data        = "{{ range nomadService `redis` }}{{ .Address }}:{{ .Port }}{{ end }}"
      }

      resources {
        memory = 64
      }
    }
  }
}
