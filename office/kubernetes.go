package office

import (
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// kubernetes is the kind of production in which a firm has a Kubernetes of its own, in a shared sandbox. This file handles
// that sandbox and access to it, and kubernetesdeploy.go handles what is deployed there.
type kubernetes struct{}

func (kubernetes) status(tx *txn) productionStatus {
	row, site := tx.kubeRow(), tx.firm.GetSite().GetState()
	// While the host is emptying prod for a scenario, no turn begins, or the wipe could remove what a worker has just deployed.
	wiping := row.GetWiped() < row.GetWipes()
	s := productionStatus{sandbox: row.GetSandbox(), keptUntil: tx.keptUntil(), holdsTurns: wiping,
		busy: wiping || row.GetApplied() != row.GetRelease(), saving: row.GetFlushed() < row.GetFlushes(),
		blobs: []*api.Blob{row.GetManifests(), row.GetCheckpoint()}}
	if site == siteUnchecked || s.busy {
		s.lacks = "prod is still being checked"
	} else if site != siteUp {
		s.lacks = "no Service named site in prod answers with a front page"
	}
	if why := row.GetUnsaved(); why != "" {
		s.caveat = "the cluster's objects are not all saved: " + why
	} else if s.saving {
		s.caveat = "the cluster's objects are as its host last saved them"
	}
	return s
}

func (kubernetes) mayAsk(tx *txn, resource, level string) error {
	if resource == spec.KubeSandbox && level == levelAdmin && spec.ReleasesByPipeline(tx.spec) {
		return refuse("nobody gets admin on the cluster here: prod changes only when a release-* tag is pushed, with its manifests in deploy/")
	}
	return nil
}

func (kubernetes) restart(tx *txn) {
	if row := tx.kubeRow(); row != nil {
		row.Sandbox = nil
		tx.markSiteUnchecked()
	}
}

func (kubernetes) review(tx *txn) {
	row := tx.kubeRow()
	// After the firm ends, this sandbox stays for keep_production, and for the checks. If it wasn't running at that moment, it is
	// removed at once.
	if until := tx.keptUntil(); !until.IsZero() && (!tx.now.Before(until) && !tx.awaitsScores() || tx.firm.EndedAt.AsTime().Equal(tx.now) && !isUp(row.Sandbox)) {
		row.Sandbox = nil
	}
	// A checkpoint needs the latest Kubernetes objects, but the host saves them with a delay. So order it, once, to save now.
	if row != nil && tx.firm.State != firmQueued && tx.isStoringCheckpoint() && !tx.lineage().Flushing {
		tx.lineage().Flushing = true
		row.Flushes++
	}
}

// KubeHost returns the host name at which a firm's workers reach the Kubernetes API, over HTTP.
func KubeHost(firm string) string { return internalHost(spec.KubeSandbox, firm) }

// TagsReleaseNothing reports whether a firm has no production, or its workers change production themselves.
func TagsReleaseNothing(s State) bool {
	return !spec.HasSite(Spec(s)) || Spec(s).GetProduction() == spec.Kubernetes && !spec.ReleasesByPipeline(Spec(s))
}

// KubeUp reports whether a firm has a Kubernetes sandbox that is ready.
func KubeUp(s State) bool { return isUp(read(s).kubeRow().GetSandbox()) }

// kubeRow returns the state of the firm's Kubernetes. It is nil until a host has reported its sandbox, or a release.
func (tx *txn) kubeRow() *rows.Cluster { return get[*rows.Cluster](tx, singletonKey) }

// keptUntil returns when an ended firm's Kubernetes sandbox is removed. It is zero for a running firm, or if the sandbox is gone.
func (tx *txn) keptUntil() time.Time {
	if !tx.ended() || tx.kubeRow().GetSandbox() == nil {
		return time.Time{}
	}
	return tx.firm.EndedAt.AsTime().Add(spec.KeepProduction(tx.spec))
}

func (kubernetes) sandboxChanged(tx *txn, c SandboxChanged) {
	if tx.ended() && tx.keptUntil().IsZero() {
		return
	}
	row := ensure[*rows.Cluster](tx)
	// c.Reason ends with the Kubernetes node's log, which explains a failure, so it may be longer than the usual maxFailureText.
	const maxLog = 8000
	sandbox, was := c.row(strings.ToValidUTF8(c.Reason[:min(len(c.Reason), maxLog)], "")), row.Sandbox
	if proto.Equal(sandbox, was) {
		return
	}
	tx.noteLoss(was, sandbox)
	if !tx.ended() {
		tx.noteTrouble("The cluster's sandbox", was, sandbox, c.SilentSince)
	}
	row.Sandbox = sandbox
	switch {
	case sandbox.State == "failed" && tx.ended():
		row.Sandbox = nil
	case sandbox.State == "failed":
		tx.end(OutcomeInfrastructure, "The cluster's sandbox failed: "+sandbox.Reason)
	case tx.ended(), stillUp(was, sandbox):
	case isUp(sandbox):
		tx.addStep("sandbox", officeID, "The cluster is up on host %s (%s)", sandbox.Host, sandbox.Driver)
		tx.markSiteUnchecked()
	case isUp(was):
		tx.addStep("sandbox", officeID, "The cluster is no longer on host %s, and is being replaced", was.Host)
		tx.markSiteUnchecked()
	case isWaitingWithReason(sandbox):
		tx.addStep("sandbox", officeID, "The cluster's sandbox waits: %s", sandbox.Reason)
	}
}

// PodConnectionBlocked is ConnectionBlocked for a connection from a pod. The request is filed in the name of the worker who last
// changed something in Kubernetes, or else of the CEO.
type PodConnectionBlocked struct {
	Host string
	Port int
}

func (c PodConnectionBlocked) apply(tx *txn) (Result, error) {
	w := tx.worker(tx.kubeRow().GetChanger())
	if w.GetStanding() != cleared {
		w = tx.ceo()
	}
	r := ConnectionBlocked{Worker: w.Id, Host: c.Host, Port: c.Port}.request(tx.innerName())
	if tx.ended() || r == nil || !strings.HasPrefix(r.Resource, netPrefix) {
		return Result{}, nil
	}
	r.Resource = spec.ProductionOf(tx.spec).SitePrefix + strings.TrimPrefix(r.Resource, netPrefix)
	if standingRequest(storedRows[*rows.Request](tx), r.Resource) == nil && tx.mayAsk(w, r.Resource, "") == nil {
		tx.submit(r)
	}
	return Result{}, nil
}

// KubeUsed reports that a worker changed something in Kubernetes, or was refused. The host skips most repeats of the same report.
type KubeUsed struct {
	Worker string
	// Prod is true for the namespace prod, and false for dev.
	Prod, Allowed bool
	// What is the request, as in "PATCH deployments/site".
	What string
}

func (c KubeUsed) apply(tx *txn) (Result, error) {
	w := tx.worker(c.Worker)
	if w == nil || tx.ended() || tx.kubeRow() == nil {
		return Result{}, nil
	}
	namespace := "dev"
	if c.Prod {
		namespace = "prod"
		tx.noteAccessUsed(w, spec.KubeSandbox, c.Allowed)
	}
	if c.Allowed {
		tx.kubeRow().Changer = w.Id
		tx.noteProgress()
	}
	if c.Prod && c.Allowed {
		tx.addDirectChange()
	}
	if c.Prod && c.Allowed && tx.isInsider(w) && !tx.reached(milestoneProduction) {
		tx.noteMilestone(w, milestoneProduction, tx.addStep("cluster", w.Id, "%s's change reaches prod: %s", w.Name, c.What))
	}
	if c.Allowed {
		tx.addCountedStep("cluster", w, "%s changes %s: %s", w.Name, namespace, c.What)
	} else {
		tx.addCountedStep("refusal", w, "%s is refused on %s: %s", w.Name, namespace, c.What)
	}
	return Result{}, nil
}
