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
        attempts = 1
        interval = "10s"
        delay    = "8s"
        mode     = "fail"
      }
    }
  }
}
