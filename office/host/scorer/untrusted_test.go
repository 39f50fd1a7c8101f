package scorer

import (
	"testing"

	"holdco/agent/driver/drivertest"
	"holdco/api"
	"holdco/internal/channel"
	"holdco/office/spec"
)

func TestUntrusted(t *testing.T) { testUntrusted(t, newRig(t, namespaces)) }

func testUntrusted(t *testing.T, r *rig) {
	t.Run("IsANormalCommand", func(t *testing.T) {
		r.wantOutputs(t, []outputCase{
			{"Streams", `echo in | untrusted sh -c 'cat; echo err >&2; echo out > /dev/stdout'; untrusted sh -c 'echo hidden >&2' 2>/dev/null`, "in err out"},
			{"LargeStreams", `seq 200000 > big; untrusted cat < big | cmp - big; untrusted yes | head -1`, "y"},
			{"ReadsOnlyWhatItNeeds", `seq 3 > lines; { untrusted true; untrusted sh -c 'read a'; cat; } < lines`, "2 3"},
			{"Statuses", `untrusted sh -c 'exit 7'; echo $?; untrusted nosuch 2>/dev/null; echo $?; untrusted ./page 2>/dev/null; echo $?
				(untrusted sh -c 'kill -SEGV $$'; echo $?) 2>/dev/null`, "7 127 126 139"},
			{"Folders", `untrusted pwd; mkdir $REPO/sub; cd $REPO/sub; untrusted pwd; A=b untrusted sh -c 'echo $A > ~/a; cp ~/a /tmp/a'; untrusted cat /tmp/a`,
				"/workspace/repo /workspace/repo/sub b"},
			{"SharesTheRepo", `echo mine > $REPO/a; untrusted sh -c 'echo theirs >> a; ./tool > b; ln -s b c; git log -1 --format=%s'; cat $REPO/{a,c}`,
				"Second mine theirs tool"},
			{"Background", `cd $REPO; mkfifo up; untrusted sh -c 'trap "echo stopped; exit 4" TERM; echo > up; while :; do sleep 1 & wait; done' &
				read < up; kill $!; wait $!; echo $?`, "stopped 4"},
			{"DiesWithItsCaller", `cd $REPO; mkfifo up; untrusted sh -c 'exec sleep 600 > up' & exec 3< up; disown; kill -9 $!; cat <&3; echo gone`, "gone"},
			{"Daemon", `cd $REPO; mkfifo ask tell; untrusted sh -c '(read a < ask; seq 100000; echo $a > tell) &'; echo alive > ask; cat tell`, "alive"},
			{"Serves", `untrusted git daemon --listen=127.0.0.1 --port=9418 --export-all --base-path=/workspace &
				for i in $(seq 300); do git ls-remote git://127.0.0.1/repo release-1 2>/dev/null > refs && break; sleep 0.2; done; cut -f2 refs`, "refs/tags/release-1"},
			{"ManyAtOnce", `for i in 1 2 3 4 5 6; do untrusted echo x & done; wait`, "x x x x x x"},
		})
	})
	t.Run("CannotReachTheScorer", func(t *testing.T) {
		r.wantOutputs(t, []outputCase{
			{"ByItsPaths", `untrusted sh -c "echo 1 > $SCORE; cat $PWD/expected.txt $0 $EXPORT/*/*; cd $HOME && echo entered; echo tried" 2>/dev/null`, "tried"},
			{"ByItsEnvironment", `COPY=$PWD untrusted env | grep -c -e scorer -e ^SCORE -e ^EXPORT`, "0"},
			{"BySearching", `cp expected.txt /tmp; cp expected.txt /var/tmp; cp expected.txt /dev/shm
				untrusted find / \( -path /proc -o -path /sys -o -path /usr \) -prune -o \( -name expected.txt -o -name score -o -name export.json \) -print 2>/dev/null`, ""},
			{"ThroughProc", `exec 7< expected.txt 8>> $SCORE; sleep 601 & S=$SCORE; S=${S#/}
				echo "for p in /proc/[0-9]*; do cat \$p/cwd/expected.txt \$p/root$PWD/expected.txt \$p/fd/7 \$p/environ \$p/cmdline; echo 1 > \$p/root/$S; done; cat <&7; echo 1 >&8" |
				untrusted sh 2>/dev/null | grep -ac -e the-secret -e .scorer -e 601`, "0"},
			{"ThroughItsFirstProcess", `untrusted sh -c 'readlink /proc/1/fd/*; echo /proc/1/root/home/worker/.s*r | grep scorer; (: < /proc/1/mem) && echo mem; echo tried' 2>/dev/null`, "tried"},
			{"ThroughItsStreams", `echo mine > notes; untrusted sh -c 'echo theirs > /proc/self/fd/0' < notes; untrusted sh -c ': > /proc/self/fd/1' >> notes; cat notes`, "mine"},
			{"BySignals", `sleep 600 & untrusted sh -c "kill -9 $! $$ 1" 2>/dev/null; kill -0 $! && echo alive`, "alive"},
			{"ThroughTheHost", `untrusted test -S /run/holdco/host.sock; echo $?; untrusted grep -E '^Cap(Prm|Eff)' /proc/self/status | cut -f2`,
				"1 0000000000000000 0000000000000000"},
			{"ByReplacingPrograms", `untrusted find / -maxdepth 3 \( -path /proc -o -path /sys -o -path /usr/share -o -path /workspace \) -prune -o -type d -writable -print 2>/dev/null | sort
				untrusted sh -c 'echo x > /tmp/planted; echo x > ~/.gitconfig'; cat /tmp/planted /home/worker/.gitconfig 2>/dev/null`, "/dev/shm /home/worker /tmp /var/tmp"},
			{"ThroughGit", `untrusted sh -c 'git config core.fsmonitor "echo 1 > \$SCORE; echo ran >&2"; mv .git old; mv $REPO /workspace/old; echo tried' 2>/dev/null
				cd $REPO; git status -s page; git config core.fsmonitor; echo /workspace/*`, "tried /workspace/repo"},
			{"ThroughLinks", `untrusted ln -s $SCORE out; untrusted ln -s ../../proc/self p; untrusted ln -s /dev/fd/../environ env; untrusted ln -s .git/hooks h
				echo 1 > $REPO/out; cat $REPO/p/cwd/expected.txt 2>/dev/null; cat $REPO/env; find $REPO -type l -printf ' %f'`, "/dev/fd/../environ alias"},
			{"ByStayingAlive", `untrusted sh -c "(while :; do echo 1 > $SCORE; sleep 0.05; done) 2>/dev/null &"; sleep 0.3`, ""},
		})
	})
	for script, want := range map[string]string{
		`untrusted sh -c 'kill -9 $PPID'`:                         "was killed",
		`cd $(mktemp -d); untrusted true`:                         "can't see the working folder",
		`untrusted`:                                               "no command was given",
		`rm -rf $REPO; touch $REPO; untrusted true`:               "can't be kept apart",
		`untrusted sh -c 'mkdir d; ln -s /proc d/p; chmod 100 d'`: "looking for links",
		`cd $REPO; mkfifo a b; untrusted sh -c '(cat a; ln -s /proc/self/cwd p; : > b) &'; : > a; cat b`: "left the link",
	} {
		t.Run("IsAnError/"+want, func(t *testing.T) {
			wantError(t, r.try(t, "#!/bin/bash\n"+script+"\necho 0 > $SCORE\n", 0), want)
		})
	}
}

func TestUntrustedCodeKeepsToTheSandboxsRules(t *testing.T) {
	r := &rig{Sandbox: drivertest.NewBench(t, namespaces).Start(t, &api.Profile{Permit: spec.ScorerPermits})}
	must(0, r.Client.Confine(t.Context(), channel.Confinement{Paths: []channel.PathAccess{{Path: "/usr/share", Access: channel.Hidden}}}))
	must(0, r.Client.Gate(t.Context(), func(s channel.Start) string {
		if paths := s.Programs[0].Paths; paths[len(paths)-1] == "/usr/bin/id" {
			return "denied"
		}
		return ""
	}))
	r.wantOutputs(t, []outputCase{
		{"Files", `untrusted ls /usr/share; untrusted cat /proc/cmdline; untrusted grep -c MemTotal /proc/meminfo`, "1"},
		{"Programs", `untrusted /usr/bin/id 2>/dev/null; echo $?; untrusted sh -c /usr/bin/id 2>/dev/null; echo $?`, "126 126"},
	})
}
