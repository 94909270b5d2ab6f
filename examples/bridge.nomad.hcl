# Two tasks in a network of their own. The server's port 8080 is mapped to a free port of the host,
# and the client reaches it on localhost. It needs root and the CNI plugins: see docs/networking.md.
#
#   sudo allocward run examples/bridge.nomad.hcl

job "bridge" {
  group "site" {
    network {
      mode = "bridge"

      port "http" {
        to = 8080
      }
    }

    service {
      name     = "site"
      provider = "nomad"
      port     = "http"

      check {
        type         = "tcp"
        address_mode = "alloc"
        interval     = "5s"
        timeout      = "2s"
      }
    }

    task "server" {
      driver = "raw_exec"

      config {
        command = "python3"
        args    = ["-u", "-m", "http.server", "${NOMAD_PORT_http}", "--directory", "${NOMAD_TASK_DIR}"]
      }
    }

    task "client" {
      driver = "raw_exec"

      lifecycle {
        hook = "poststart"
      }

      template {
        destination = "local/client.py"
        data        = <<-PYTHON
          import socket, time

          while socket.socket().connect_ex(("localhost", {{ env "NOMAD_ALLOC_PORT_http" }})):
              time.sleep(0.1)
          print("It answers on localhost, and outside at http://{{ env "NOMAD_HOST_ADDR_http" }}")
        PYTHON
      }

      config {
        command = "python3"
        args    = ["${NOMAD_TASK_DIR}/client.py"]
      }
    }
  }
}
