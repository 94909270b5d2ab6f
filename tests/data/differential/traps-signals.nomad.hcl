job "traps-signals" {
  type = "batch"
  group "g" {
    reschedule {
      attempts = 0
    }
    restart {
      attempts = 0
    }
    task "main" {
      driver      = "raw_exec"
      kill_signal = "SIGHUP"
      config {
        command = "/bin/sh"
        args    = ["-c", <<-EOT
          trap 'exit 4' HUP; trap 'exit 5' USR1
          echo >>/alloc/tmp/ready
          while :; do sleep 1 & wait; done
        EOT
        ]
      }
    }
  }
}
