job "a" {
  type = "service"
  group "group" {
    reschedule {
      attempts  = 0
      unlimited = false
    }
    update {
      max_parallel = 0
    }
    shutdown_delay = "10s"
    task "web" {
      driver = "raw_exec"
      config {
        command = "/bin/sh"
        args    = ["/tmp/repro/tasks/task.sh", "web"]
      }
      kill_signal    = "SIGINT"
      kill_timeout   = "2s"
      shutdown_delay = "0s"
      restart {
        attempts = 0
        interval = "6s"
        delay    = "1s"
        mode     = "fail"
      }
    }
    task "proxy" {
      driver = "raw_exec"
      config {
        command = "/bin/sh"
        args    = ["/tmp/repro/tasks/task.sh", "proxy"]
      }
      lifecycle {
        hook    = "prestart"
        sidecar = true
      }
      kill_signal    = "SIGINT"
      kill_timeout   = "1s"
      shutdown_delay = "0s"
      restart {
        attempts = 0
        interval = "6s"
        delay    = "1s"
        mode     = "fail"
      }
    }
  }
}
