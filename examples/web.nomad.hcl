# A web server on a free port, restarted if it stops answering. It prints its address.
#
#   allocward run examples/web.nomad.hcl

job "web" {
  group "site" {
    network {
      port "http" {}
    }

    task "server" {
      driver = "raw_exec"

      template {
        destination = "local/index.html"
        data        = <<-HTML
          <h1>{{ env "NOMAD_ALLOC_NAME" }} on {{ env "node.unique.name" }}</h1>
        HTML
      }

      config {
        command = "python3"
        args = [
          "-u", "-m", "http.server", "${NOMAD_PORT_http}",
          "--bind", "${NOMAD_IP_http}",
          "--directory", "${NOMAD_TASK_DIR}",
        ]
      }

      service {
        name     = "web"
        provider = "nomad"
        port     = "http"

        check {
          type     = "http"
          path     = "/"
          interval = "5s"
          timeout  = "2s"

          check_restart {
            limit = 3
            grace = "10s"
          }
        }
      }

      resources {
        memory = 128
      }
    }
  }
}
