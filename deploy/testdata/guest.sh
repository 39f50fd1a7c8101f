#!/bin/bash
# TestUnderSystemd runs this as root in a throwaway Debian, beside the package.
set -euxo pipefail
trap '[ $? = 0 ] || journalctl --no-pager -n 60 -u "holdco-*"; sleep 1' EXIT
export HOME=/root PS4='+ ${SECONDS}s '
cd /mnt

eventually() {
	for _ in $(seq 150); do "$@" && return; sleep 2; done
	return 1
}
show() { systemctl show --value -p "$@"; }
sandboxes=/sys/fs/cgroup/system.slice/holdco-sandboxes.service
# lives_on checks that the same process still runs in the sandbox under the same limit, and that a new command can run there.
lives_on() {
	eventually holdco sandbox exec box -- test -e mark
	[ "$(pgrep -fx 'sleep 31337')" = "$sleeper" ]
	[ "$(cat "/sys/fs/cgroup$(cut -d: -f3 "/proc/$sleeper/cgroup")/memory.max")" = $((128 << 20)) ]
}
runs_again() { [ "$(show MainPID "$1")" != "$2" ] && systemctl is-active "$1"; }
# `opens CGROUP DEVICE` succeeds if a process in that cgroup may open the device.
opens() { sh -c 'echo $$ >"$1/cgroup.procs" && : <"$2"' sh "$@"; }

dpkg -i holdco_amd64.deb
holdco server init --no-serve --advertise 127.0.0.1:7400
systemctl enable --now holdco-server
holdco agent join "$(holdco token create --role agent)" --no-serve --advertise 127.0.0.1:7410
systemctl enable --now holdco-agent
[ "$(ps -o user= -p "$(show MainPID holdco-server)")" = holdco ]

# The agent's unit has loaded KVM. Both units may open what VMs need, and no other device.
modprobe tun
for cgroup in /sys/fs/cgroup/system.slice/holdco-agent.service $sandboxes/keepers; do
	opens $cgroup /dev/kvm
	opens $cgroup /dev/net/tun
	opens $cgroup /dev/vda && exit 1
done

cat >/tmp/box.yaml <<'END'
isolation: namespace
memory: 128MiB
cpus: 1
permit: [operator-shell]
rules:
  - {action: deny, exec: uname}
END
holdco sandbox create box --profile /tmp/box.yaml
holdco host list
holdco sandbox exec box -- sh -c 'touch mark; setsid sleep 31337 >/dev/null 2>&1 &'
eventually pgrep -fx 'sleep 31337'
sleeper=$(pgrep -fx 'sleep 31337')
lives_on
holdco sandbox exec box -- uname && exit 1

systemctl restart holdco-agent
lives_on

# The Go runtime exits on SIGQUIT as it does on a panic.
echo '/var/lib/holdco/server/core' >/proc/sys/kernel/core_pattern
for unit in holdco-agent holdco-server; do
	for signal in KILL QUIT; do
		crashed=$(show MainPID $unit)
		kill -$signal "$crashed"
		eventually runs_again $unit "$crashed"
		lives_on
	done
	journalctl -u $unit | grep -c 'goroutine 1 '
done
[ -z "$(find /var/lib/holdco -name 'core*')" ]

# After a wrong flag the unit must be "failed". A unit that systemd meant to restart would be "activating".
mkdir -p /etc/holdco
for role in agent server; do
	echo FLAGS=--no-such-flag >/etc/holdco/$role.env
	systemctl restart holdco-$role && exit 1
	[ "$(show ExecMainStatus holdco-$role) $(show ActiveState holdco-$role)" = "2 failed" ]
	rm /etc/holdco/$role.env
	systemctl start holdco-$role
	lives_on
done

# Act as an update would: replace the program that keeps the sandboxes' unit running, and the program that keepers run.
holder=$(show MainPID holdco-sandboxes)
for program in /bin/sleep /usr/bin/holdco-guest; do
	cp $program $program.new
	mv $program.new $program
done
needrestart -l -r a 2>&1 | tee /tmp/needrestart
grep -A9 'being deferred' /tmp/needrestart | grep holdco-sandboxes
[ "$(show MainPID holdco-sandboxes)" = "$holder" ]
lives_on

agent=$(show MainPID holdco-agent) server=$(show MainPID holdco-server)
dpkg -i holdco_amd64.deb
lives_on
[ "$(show MainPID holdco-agent)" != "$agent" ]
[ "$(show MainPID holdco-server)" != "$server" ]

# A firm uses everything that the units must allow: TLS, git, tunnels, saved files and a site.
holdco firm start /usr/share/holdco/examples/firm.yaml --wait
curl -fsS -H 'Host: harbor-light.localhost' http://127.0.0.1:8080/ | grep -c 'The Lantern'
holdco backup save /tmp/holdco.backup

if [ -e firecracker ]; then
	cp firecracker /usr/local/bin/
	holdco image import debian image
	systemctl restart holdco-agent
	printf 'image: debian\nmemory: 128MiB\npermit: [operator-shell]\n' >/tmp/vm.yaml
	holdco sandbox create vm --profile /tmp/vm.yaml --no-wait
	eventually holdco sandbox exec vm -- touch mark
	systemctl restart holdco-agent
	eventually holdco sandbox exec vm -- test -e mark
	holdco sandbox list | grep firecracker
else
	echo "no firecracker is on PATH, so no VM was tried"
fi

dpkg -r holdco
[ ! -e "/proc/$sleeper" ]
[ ! -e $sandboxes ]
[ -s /var/lib/holdco/server/node.json ]
echo "all of it held"
