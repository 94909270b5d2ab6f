# nginx on port 8080, reloaded whenever an instance of the app comes or goes. See docs/stack.md.

job "proxy" {
  group "front" {
    network {
      port "http" {
        static = 8080
      }
    }

    task "nginx" {
      driver      = "raw_exec"
      kill_signal = "SIGQUIT"

      config {
        command = "nginx"
        args    = ["-e", "stderr", "-p", "${NOMAD_TASK_DIR}", "-c", "nginx.conf"]
      }

      template {
        destination   = "local/nginx.conf"
        change_mode   = "signal"
        change_signal = "SIGHUP"
        splay         = "0s" # The default of 5s would outlast the app's shutdown_delay.
        data          = <<-CONF
          daemon off;
          pid nginx.pid;
          events {}
          http {
            access_log off;
            client_body_temp_path body;
            proxy_temp_path proxy;
            fastcgi_temp_path fastcgi;
            scgi_temp_path scgi;
            uwsgi_temp_path uwsgi;

            upstream counter {
              # An instance is listed just before it listens. By default, nginx would
              # shun it for 10 s after one refusal.
              {{- range nomadService "counter" }}
              server {{ .Address }}:{{ .Port }} max_fails=0;
              {{- else }}
              server 127.0.0.1:1 down;
              {{- end }}
            }
            server {
              listen 127.0.0.1:{{ env "NOMAD_PORT_http" }};
              location / {
                proxy_pass http://counter;
              }
            }
          }
        CONF
      }

      resources {
        memory = 64
      }
    }
  }
}
