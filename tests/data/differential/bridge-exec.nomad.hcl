job "bridge-exec" {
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
    }
    task "main" {
      driver       = "exec"
      kill_timeout = "1s"
      config {
        command = "/bin/sh"
        args    = ["-c", <<-EOT
          echo mapped >/local/index.html
          echo $NOMAD_HOST_ADDR_http >>/alloc/tmp/ready
          exec httpd -f -h /local -p 8080
        EOT
        ]
      }
    }
  }
}
