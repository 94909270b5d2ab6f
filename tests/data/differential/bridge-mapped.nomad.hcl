job "bridge-mapped" {
  type = "batch"
  group "g" {
    reschedule {
      attempts = 0
    }
    restart {
      attempts = 0
    }
    network {
      mode     = "bridge"
      hostname = "web-${NOMAD_ALLOC_INDEX}"
      port "http" {
        to = 8080
      }
    }
    task "main" {
      driver       = "docker"
      kill_timeout = "1s"
      config {
        image   = "127.0.0.1:5000/busybox:1"
        command = "sh"
        args    = ["-c", <<-EOT
          { hostname; grep -c "$(hostname -i).*web-0" /etc/hosts; } >/local/index.html
          echo $NOMAD_HOST_ADDR_http >>/alloc/tmp/ready
          exec httpd -f -h /local -p 8080
        EOT
        ]
      }
    }
  }
}
