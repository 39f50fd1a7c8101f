package keeper

import (
	"errors"
	"strings"
	"testing"
	"testing/fstest"
)

func TestDiagnose(t *testing.T) {
	const forbidden = ": operation not permitted"
	for _, c := range []struct{ failure, setting, value, want string }{
		{cannotUnshare + ": no space left on device", "user/max_mnt_namespaces", "0", "`sysctl -w user.max_mnt_namespaces=16384`"},
		{cannotUnshare + ": no space left on device", "user/max_user_namespaces", "10", "remove some sandboxes"},
		{cannotUnshare + ": resource temporarily unavailable", "", "", "short of processes or memory"},
		{cannotUnshare + forbidden, "kernel/unprivileged_userns_clone", "0", "`sysctl -w kernel.unprivileged_userns_clone=1`"},
		{cannotMount + forbidden, "kernel/apparmor_restrict_unprivileged_userns", "1", "AppArmor restricts them"},
		{cannotUnshare + forbidden, "", "", "seccomp=unconfined"},
		{cannotProc + forbidden, "", "", "systempaths=unconfined"},
	} {
		host := fstest.MapFS{"proc/sys/" + c.setting: {Data: []byte(c.value + "\n")}}
		if got := diagnose(host, errors.New(c.failure)).Error(); !strings.Contains(got, c.want) || strings.Contains(got, "\n") {
			t.Errorf("%q with %s=%s gave %q, want one line with %q", c.failure, c.setting, c.value, got, c.want)
		}
	}
	if other := errors.New("the disk is full"); diagnose(fstest.MapFS{}, other).Error() != other.Error() {
		t.Error("another failure was blamed on namespaces")
	}
}

func TestCheckRelease(t *testing.T) {
	for release, fits := range map[string]bool{"4.19.0": false, "5.13.19-generic": false, "5.14.0-70.el9": true, "6.1.0": true, "odd": true} {
		if err := checkRelease(release); (err == nil) != fits {
			t.Errorf("%s gave %v", release, err)
		}
	}
}
