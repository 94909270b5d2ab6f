# A task with a root of its own gets only busybox, which must be a static build.
mkdir -p root/bin root/etc && cp /etc/passwd root/etc && cp "$(command -v busybox)" root/bin || exit 2
for name in $(busybox --list); do ln -s busybox "root/bin/$name" 2>/dev/null; done
mount -t tmpfs run /run || exit 2
cat >config/drivers.hcl <<END
client {
  options = { "driver.allowlist" = "raw_exec,exec,docker" }
  chroot_env { "$DIR/root" = "/" }
  host_volume "tasks" { path = "$DIR/tasks" }
}
END
