package service_test

import (
	"fmt"
	"strings"
	"testing"

	"holdco/api"
	"holdco/office/internal/gitrefs"
	"holdco/office/specfile"
)

func TestAStartingRepositoryIsKnownByItsRefs(t *testing.T) {
	t.Parallel()
	c, id, firms := startUpgraded(t), strings.Repeat("a", 40), 0
	// start returns the identity of a firm whose bundle has main, another ref and a pack, or else why the firm is refused.
	start := func(name, pack string, change func(*api.RepoSpec)) string {
		firms++
		bundle := fmt.Sprintf("# v2 git bundle\n%s %s\n%[1]s %[3]s\n\n%s", id, gitrefs.Main, name, pack)
		firm := specfile.Demo(fmt.Sprint("acme-", firms))
		firm.Repo = &api.RepoSpec{Bundle: must(api.Upload(t.Context(), c.Client, strings.NewReader(bundle))), Commit: id,
			RefsDigest: gitrefs.Digest([]gitrefs.Ref{{Name: name, ID: id}, {Name: gitrefs.Main, ID: id}})}
		change(firm.Repo)
		if _, err := c.StartFirm(t.Context(), firm); err != nil {
			return err.Error()
		}
		return must(c.GetManifest(t.Context(), &api.Name{Name: firm.GetName()})).GetIdentity()
	}
	same := func(*api.RepoSpec) {}
	first := start("refs/tags/v1", "PACK one", same)
	if repacked, retagged := start("refs/tags/v1", "PACK two", same), start("refs/tags/v2", "PACK one", same); repacked != first || retagged == first {
		t.Errorf("the identity %s is %s once repacked, and %s with another tag", first, repacked, retagged)
	}
	for want, got := range map[string]string{
		"neither main nor a tag":     start("refs/heads/side", "PACK", same),
		"no branch main at":          start("refs/tags/v1", "PACK", func(r *api.RepoSpec) { r.Commit = strings.Repeat("b", 40) }),
		"not the digest of its refs": start("refs/tags/v1", "PACK", func(r *api.RepoSpec) { r.RefsDigest = "0" }),
		"has no bundle":              start("refs/tags/v1", "PACK", func(r *api.RepoSpec) { r.Bundle = nil }),
	} {
		if !strings.Contains(got, want) {
			t.Errorf("want %q, got %s", want, got)
		}
	}
}
