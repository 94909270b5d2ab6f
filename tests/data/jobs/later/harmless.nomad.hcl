# What Nomad has added up to 1.11, as far as it can run here.
job "harmless" {
  ui {
    description = "A shop"
    link {
      label = "Source"
      url   = "https://shop.invalid/source"
    }
    link {
      label = "Graphs"
      url   = "https://shop.invalid/graphs"
    }
  }

  group "wary" {
    disconnect {
      stop_on_client_after = "90s"
    }

    consul {
      cluster = "default"
    }

    network {
      port "http" {
        static           = 8080
        ignore_collision = true
      }
    }

    service {
      name    = "shop"
      port    = "http"
      cluster = "default"
      kind    = "api-gateway"

      weights {
        passing = 5
        warning = 2
      }

      identity {
        aud = ["consul.io"]
        ttl = "1h"
      }

      check {
        type                     = "tcp"
        interval                 = "5s"
        timeout                  = "1s"
        notes                    = "It only connects."
        failures_before_warning  = 1
        failures_before_critical = 2
      }
    }

    task "shop" {
      driver = "raw_exec"

      config {
        command = "/bin/true"
      }

      action "count" {
        command = "/bin/ls"
        args    = ["-l"]
      }

      action "date" {
        command = "/bin/date"
      }

      consul {}

      identity {
        change_mode = "noop"
      }

      identity {
        name = "first"
        aud  = ["first.invalid"]
        ttl  = "1h"
      }

      identity {
        name          = "second"
        aud           = ["second.invalid"]
        ttl           = "30m"
        change_mode   = "signal"
        change_signal = "SIGHUP"
      }

      resources {
        secrets = 4
      }

      artifact {
        source = "https://shop.invalid/shop.tar.gz"
        chown  = true
      }

      template {
        data        = "text"
        destination = "local/text"
        once        = true
      }
    }
  }

  group "patient" {
    disconnect {
      lost_after = "1h"
      replace    = false
      reconcile  = "keep_original"
    }

    task "till" {
      driver = "raw_exec"

      config {
        command = "/bin/true"
      }
    }
  }
}
