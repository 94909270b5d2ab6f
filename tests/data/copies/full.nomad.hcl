# Every block that runs here and that all releases know, with a zero wherever the default is not.
job "full" {
  meta {
    owner = "us"
  }

  constraint {
    attribute = "${attr.kernel.name}"
    operator  = "is_set"
  }

  affinity {
    attribute = "${node.datacenter}"
    value     = "dc1"
  }

  spread {
    attribute = "${node.datacenter}"
  }

  group "g" {
    shutdown_delay = "1s"

    network {
      port "http" {}
      port "mapped" {
        static = 8001
        to     = 80
      }
      dns {
        servers = ["127.0.0.1"]
      }
    }

    restart {
      attempts = 0
      delay    = "0s"
    }

    reschedule {
      attempts  = 0
      unlimited = false
    }

    update {
      min_healthy_time  = "0s"
      progress_deadline = "0s"
    }

    migrate {
      min_healthy_time = "0s"
    }

    scaling {
      min = 1
      max = 2
    }

    service {
      name        = "full"
      provider    = "nomad"
      port        = "http"
      tags        = ["live"]
      canary_tags = ["canary"]

      check {
        type     = "http"
        path     = "/"
        interval = "5s"
        timeout  = "1s"
        header {
          Accept = ["text/plain"]
        }
        check_restart {
          limit = 2
          grace = "0s"
        }
      }
    }

    task "main" {
      driver = "raw_exec"
      leader = true

      config {
        command = "/bin/sleep"
        args    = ["1000"]
      }

      env {
        EMPTY = ""
      }

      resources {
        cpu    = 20
        memory = 32
      }

      service {
        name     = "main"
        provider = "nomad"
      }

      template {
        data        = "text"
        destination = "local/text"
        change_mode = "script"
        change_script {
          command = "/bin/true"
        }
        wait {
          min = "1s"
          max = "2s"
        }
      }

      artifact {
        source = "http://127.0.0.1:8000/file"
      }
    }

    task "side" {
      driver = "raw_exec"

      lifecycle {
        hook = "prestart"
      }

      config {
        command = "/bin/true"
      }

      resources {
        network {
          mbits = 10
          port "old" {}
        }
      }
    }
  }
}
