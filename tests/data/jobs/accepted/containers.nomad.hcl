job "containers" {
  group "shop" {
    network {
      mode     = "bridge"
      hostname = "shop-${NOMAD_ALLOC_INDEX}"
      dns {
        servers = ["192.0.2.53"]
      }
      port "http" {
        to           = 8080
        host_network = "office"
      }
    }

    volume "pages" {
      type      = "host"
      source    = "shop-pages"
      read_only = true
    }

    volume "state" {
      type      = "host"
      source    = "shop-state"
      per_alloc = true
    }

    task "web" {
      driver = "docker"
      config {
        image = "busybox:1.36"
        args  = ["httpd", "-f", "-p", "8080", "-h", "/srv"]
      }
      volume_mount {
        volume      = "pages"
        destination = "/srv"
      }
    }

    task "count" {
      driver = "exec"
      config {
        command = "/bin/sleep"
        args    = ["600"]
      }
      resources {
        cores = 1
      }
      volume_mount {
        volume           = "state"
        destination      = "/state"
        read_only        = false
        propagation_mode = "host-to-task"
      }
    }
  }
}
