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
    volume "tasks" {
      type   = "host"
      source = "tasks"
    }
    task "web" {
      driver = "docker"
      config {
        image   = "127.0.0.1:5000/busybox:1"
        command = "/bin/sh"
        args    = ["/tmp/repro/tasks/task.sh", "web"]
      }
      volume_mount {
        volume      = "tasks"
        destination = "/tmp/repro/tasks"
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
      template {
        data        = "{{ with nomadVar \"web/0\" }}{{ .value }}{{ end }}"
        destination = "local/0"
        splay       = "1s"
        change_mode = "noop"
      }
    }
  }
}
