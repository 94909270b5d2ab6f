variables {
  keep_days = 14
  targets   = { home = "/home", etc = "/etc" }
}

job "nightly-backup" {
	datacenters = [ "basement" ]
	type = "batch"

	periodic {
		crons = ["30 2 * * MON-FRI", "@weekly"]
		prohibit_overlap = "true"
		time_zone = "Europe/Berlin"
	}

	constraint {
		attribute = "${node.unique.name}"
		operator = "set_contains_any"
		value = "nas,vault-room"
	}

	reschedule {
		attempts = 0
		unlimited = false
	}

	group "backup" {
		ephemeral_disk {
			size = "500"
			sticky = true
			migrate = true
		}

		task "archive" {
			driver = "raw_exec"
			kill_timeout = "1m30s"
			kill_signal = "SIGTERM"

			config {
				command = "bash"
				args = ["${NOMAD_TASK_DIR}/backup.sh"]
			}

			template {
				destination = "local/backup.sh"
				perms = 755
				data = <<-EOH
				#!/usr/bin/env bash
				set -euo pipefail
				stamp="$(date +%Y-%m-%d)"
				%{ for name, path in var.targets ~}
				tar -czf "/backups/${name}-$${stamp}.tgz" ${path}
				%{ endfor ~}
				find /backups -mtime +${var.keep_days - 1} -exec rm {} \;
				curl -w '%%{http_code}' "$${PING_URL:-}" # done
				EOH
			}

			logs {
				max_files = 3
				max_file_size = 5
			}
		}
	}
}
