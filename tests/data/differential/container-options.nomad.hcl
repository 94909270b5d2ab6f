job "container-options" {
  type = "batch"
  group "g" {
    reschedule {
      attempts = 0
    }
    restart {
      attempts = 0
    }
    network {
      port "http" {
        to = 8080
      }
    }
    task "main" {
      driver = "docker"
      user   = "nobody"
      template {
        destination = "local/page"
        data        = "rendered\n"
      }
      config {
        image              = "127.0.0.1:5000/busybox:1"
        ports              = ["http"]
        hostname           = "web-${NOMAD_ALLOC_INDEX}"
        work_dir           = "/tmp"
        volumes            = ["local/page:/srv/page:ro"]
        extra_hosts        = ["db:127.0.0.8"]
        dns_servers        = ["127.0.0.9"]
        dns_search_domains = ["a.test"]
        cap_drop           = ["chown"]
        group_add          = ["7"]
        readonly_rootfs    = true
        pids_limit         = 50
        shm_size           = 1048576
        memory_hard_limit  = 64
        ulimit {
          nofile = "100:200"
        }
        entrypoint = ["sh", "-c"]
        args = [<<-EOT
          exec >/alloc/data/seen
          hostname; pwd; id; ulimit -Sn; ulimit -Hn; echo $NOMAD_PORT_http
          cat /srv/page /etc/resolv.conf; grep -w db /etc/hosts; grep CapBnd /proc/self/status
          df /dev/shm | tail -1; touch /tmp/made 2>&1
          cd /sys/fs/cgroup
          cat memory/memory.*limit_in_bytes cpu/cpu.shares pids/pids.max # on v1
          cat memory.max memory.swap.max cpu.weight pids.max
          true
        EOT
        ]
      }
      resources {
        cpu    = 50
        memory = 32
      }
    }
  }
}
