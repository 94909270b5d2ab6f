job "a" {
  type = "batch"
  group "group" {
    reschedule {
      attempts  = 0
      unlimited = false
    }
    task "web" {
      driver = "raw_exec"
      config {
        command = "/bin/sh"
        args    = ["/tmp/repro/tasks/task.sh", "web"]
      }
      kill_signal    = "SIGINT"
      kill_timeout   = "1s"
      shutdown_delay = "0s"
      restart {
        attempts = 0
        interval = "1800s"
        delay    = "15s"
        mode     = "fail"
      }
    }
  }
}
