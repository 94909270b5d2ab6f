job "looks-around" {
  type = "batch"
  group "g" {
    reschedule {
      attempts = 0
    }
    restart {
      attempts = 0
    }
    volume "notes" {
      type   = "host"
      source = "notes"
    }
    task "main" {
      driver = "raw_exec"
      volume_mount {
        volume      = "notes"
        destination = "/notes"
        read_only   = true
      }
      env {
        GREETING = "from ${NOMAD_TASK_NAME} in ${NOMAD_TASK_DIR}"
      }
      template {
        destination = "secrets/token"
        data        = "{{ env \"NOMAD_SECRETS_DIR\" }}\n"
      }
      template {
        destination = "local/look"
        data        = <<-EOT
          echo "PID $$, user $(id -u), in $(pwd), umask $(umask)"
          grep -E '^(Cap|NoNewPrivs|Seccomp:)' /proc/self/status
          cat /notes/note /secrets/token
          for place in /notes /local /secrets /tmp /alloc /dev/shm; do
            touch $place/made 2>/dev/null && echo "may write to $place"
          done
          env | cut -d= -f1 | grep -E '^(NOMAD_|PYTEST_VERSION)' | sort
          env | grep -E '^(GREETING|TMPDIR|NOMAD_.*(_DIR|_LIMIT|_NAME))=' | sort
          ls /
          ls /dev
        EOT
      }
      config {
        command = "/bin/sh"
        args    = ["-c", "exec sh /local/look >/alloc/data/seen"]
      }
      resources {
        cpu    = 50
        memory = 32
      }
    }
  }
}
