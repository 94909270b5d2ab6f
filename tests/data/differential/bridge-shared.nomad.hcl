job "bridge-shared" {
  type = "batch"
  group "g" {
    reschedule {
      attempts = 0
    }
    restart {
      attempts = 0
    }
    network {
      mode = "bridge"
      port "http" {
        to = 8080
      }
      dns {
        servers  = ["127.0.0.9"]
        searches = ["a.test"]
      }
    }
    task "server" {
      driver       = "docker"
      kill_timeout = "1s"
      lifecycle {
        hook    = "prestart"
        sidecar = true
      }
      config {
        image   = "127.0.0.1:5000/busybox:1"
        command = "sh"
        args    = ["-c", <<-EOT
          sort /etc/resolv.conf >/local/index.html
          exec httpd -f -h /local -p $NOMAD_PORT_http
        EOT
        ]
      }
    }
    task "main" {
      driver = "exec"
      config {
        command = "/bin/sh"
        args    = ["-c", <<-EOT
          exec >/alloc/data/seen
          until wget -qO- 127.0.0.1:$NOMAD_ALLOC_PORT_http; do sleep 0.1; done
          ip -o link show up | cut -d: -f2 | cut -d@ -f1; sort /etc/resolv.conf
          env | cut -d= -f1 | grep _http | sort
          echo $NOMAD_PORT_http $NOMAD_IP_http $NOMAD_HOST_IP_http
        EOT
        ]
      }
    }
  }
}
