# A web server in a container, with a published port and a check. It needs a Docker engine.
#
#   allocward run examples/docker.nomad.hcl

variable "image" {
  default = "busybox:1.36"
}

job "docker" {
  group "web" {
    network {
      port "http" {
        to = 8080
      }
    }

    service {
      name     = "docker-web"
      provider = "nomad"
      port     = "http"

      check {
        type     = "http"
        path     = "/"
        interval = "2s"
        timeout  = "1s"
      }
    }

    task "server" {
      driver = "docker"

      config {
        image   = var.image
        init    = true
        command = "httpd"
        args    = ["-f", "-v", "-p", "${NOMAD_PORT_http}", "-h", "/local"]
        ports   = ["http"]
      }

      template {
        destination = "local/index.html"
        data        = "Hello from {{ env \"NOMAD_ALLOC_NAME\" }}\n"
      }

      resources {
        memory = 32
      }
    }
  }
}
