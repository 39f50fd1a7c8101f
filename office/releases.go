package office

import (
	"strings"
	"time"

	"holdco/api"
	"holdco/office/internal/gitrefs"
	"holdco/office/internal/lists"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// This file keeps the list of what has been in a firm's production, so that a check can be run on each release.

const (
	maxReleases = 1000
	// rolloutTime is how long a scorer waits after a change to Kubernetes, so that it sees the new pods and not the old ones.
	rolloutTime = 15 * time.Second
)

// releases returns the list of the firm's releases, which must not be changed.
func (tx *txn) releases() *rows.Releases {
	if row := get[*rows.Releases](tx, singletonKey); row != nil {
		return row
	}
	// The firm started under the first release, which kept only the newest release. The story tells whether there were others.
	site, list := tx.firm.GetSite(), &rows.Releases{}
	count := len(lists.Filter(storedRows[*rows.Step](tx), func(row *rows.Step) bool {
		return row.GetStep().GetKind() == "release" && strings.HasSuffix(row.GetStep().GetText(), ") goes to production")
	}))
	if commit, ok := strings.CutPrefix(site.GetLatest(), site.GetTag()+"@"); ok && site.GetTag() != "" {
		list.Releases = []*rows.Release{{Tag: site.GetTag(), Commit: commit, Site: site.GetBlob()}}
	}
	list.Incomplete = count > len(list.Releases)
	return list
}

// addRelease notes that a release is now in production. site is nil unless it is a static site.
func (tx *txn) addRelease(tag, commit string, site *api.Blob) {
	list := get[*rows.Releases](tx, singletonKey)
	if list == nil {
		return
	}
	release := &rows.Release{Tag: tag, Commit: commit, Site: site, Time: tx.timestamp(), Starting: !tx.anyoneHadTurn()}
	switch last := len(list.Releases) - 1; {
	case last >= 0 && site != nil && list.Releases[last].GetCommit() == commit: // Only the tag is new.
	case len(list.Releases) == maxReleases:
		list.Releases[last], list.Incomplete = release, true
	default:
		list.Releases = append(list.Releases, release)
	}
}

// addDirectChange counts a worker's own change to Kubernetes as a release. Changes that follow each other closely count as one.
func (tx *txn) addDirectChange() {
	list := get[*rows.Releases](tx, singletonKey)
	if tx.now.Before(tx.rolledOutAt()) {
		list.Releases[len(list.Releases)-1].Time = tx.timestamp()
		return
	}
	tx.addRelease("", list.GetMain(), nil)
	tx.scoreLiveRelease()
}

// rolledOutAt returns when the newest change to Kubernetes has had time to take effect. It is zero if there has been none.
func (tx *txn) rolledOutAt() time.Time {
	all := get[*rows.Releases](tx, singletonKey).GetReleases()
	if len(all) == 0 || spec.ProductionOf(tx.spec).Sandbox == "" {
		return time.Time{}
	}
	return all[len(all)-1].GetTime().AsTime().Add(rolloutTime)
}

// noteMain keeps track of the commit that main names. In a firm with no production main is the product, so each push to it counts as a release.
func (tx *txn) noteMain(pushed []Ref) {
	list, main := get[*rows.Releases](tx, singletonKey), lists.Find(pushed, func(ref Ref) bool { return ref.Name == gitrefs.Main })
	if list == nil || strings.Trim(main.New, "0") == "" {
		return
	}
	list.Main = main.New
	if spec.ProductionOf(tx.spec).Name == spec.NoProduction {
		tx.addRelease("", main.New, nil)
	}
}

func releaseMoment(release *rows.Release, index int) moment {
	return moment{kind: momentRelease, tag: release.GetTag(), commit: release.GetCommit(), release: int32(index + 1)}
}

// startMoment returns the firm's product as it was before the first turn.
func (tx *txn) startMoment() moment {
	m := moment{commit: tx.spec.GetRepo().GetCommit()}
	if all := tx.releases().GetReleases(); len(all) > 0 && all[0].GetStarting() {
		m = releaseMoment(all[0], 0)
	}
	m.kind = momentStart
	return m
}

// endMoment returns the product of an ended firm: its newest release, or main where tags release nothing.
func (tx *txn) endMoment() moment {
	list, m := tx.releases(), moment{commit: tx.spec.GetRepo().GetCommit()}
	if last := len(list.GetReleases()) - 1; last >= 0 {
		m = releaseMoment(list.GetReleases()[last], last)
	}
	if !tx.tagsRelease() {
		m.commit = list.GetMain()
	}
	if tx.firm.GetSite().GetState() == siteWiped {
		m.release = 0
	}
	m.kind = momentEnd
	return m
}

// tagsRelease reports whether pushing a release-* tag changes the firm's production.
func (tx *txn) tagsRelease() bool {
	return spec.ProductionOf(tx.spec).Name == spec.Static || spec.ReleasesByPipeline(tx.spec)
}

// ReleasedSites returns the blob of each release of a static site.
func ReleasedSites(s State) []*api.Blob {
	return lists.Map(get[*rows.Releases](read(s), singletonKey).GetReleases(), (*rows.Release).GetSite)
}
