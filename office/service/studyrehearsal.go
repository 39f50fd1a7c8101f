package service

import (
	"context"
	"fmt"

	"holdco/internal/apijson"
	"holdco/office"
	"holdco/office/service/internal/studyfile"
	"holdco/office/service/sweep"
)

// rehearse reads the sweep and each of its firms as later calls will, before any row is added. The office's rules trust their
// rows, so rows that make no sense could otherwise crash every leader in turn.
func (in *studyImport) rehearse(ctx context.Context) (err error) {
	defer describePanic(&err, "its sweep")
	all := in.sweepRows()
	for _, batch := range in.batches {
		heads, err := in.engine.OpenArchive(ctx, batch.GetShelf())
		if err != nil {
			return err
		}
		all = append(all, heads.All()...)
	}
	sw := sweepRows{in.newView().With(all), in.name}
	if _, err := apijson.Marshal(sw.show(in.sweep)); err != nil { // One such sweep would break the list of all.
		return studyfile.Damaged("its sweep can't be shown (%v)", err)
	}
	plan, err := in.planOf(ctx, in.sweep)
	if err != nil {
		return err
	}
	sw.record(in.sweep, plan).Report(sw.fleet)
	sweep.ToScore(plan, in.sweep, in.attempts)
	for _, a := range in.attempts {
		if err := in.rehearseFirm(ctx, firm{sw.view, a.GetFirm()}); err != nil {
			return err
		}
	}
	return nil
}

func (in *studyImport) rehearseFirm(ctx context.Context, archived firm) (err error) {
	defer describePanic(&err, "the run "+archived.name)
	f, err := in.openFirm(ctx, archived.view, archived.name)
	if err != nil {
		return err
	}
	now := in.engine.Now()
	if office.View(f).GetName() != f.name || office.SweepTerms(f).GetSweep() != in.name || f.live() == nil || !office.Finished(f) ||
		len(office.WantedSandboxes(f, now)) > 0 {
		return studyfile.Damaged("the firm %s is no ended run of its sweep", f.name)
	}
	if _, err := apijson.Marshal(in.showFirm(archived)); err != nil {
		return studyfile.Damaged("the run %s can't be shown (%v)", f.name, err)
	}
	f.manifest()
	office.PullRequests(f)
	office.Steps(f, 0)
	office.Mail(f)
	office.Drive(f)
	office.Tasks(f)
	office.Requests(f)
	office.Checkpoints(f)
	office.Scores(f)
	for _, command := range []office.Command{office.Tick{}, office.Rescore{Scoring: office.Scoring(f)}} {
		if _, err := office.Apply(f, command, now); err != nil {
			return studyfile.Damaged("the run %s can't be scored (%v)", f.name, err)
		}
	}
	return ctx.Err()
}

// describePanic turns a panic, which a file's rows have caused in code that trusts its rows, into an error.
func describePanic(err *error, what string) {
	if cause := recover(); cause != nil {
		*err = studyfile.Damaged("%s can't be read (%.200s)", what, fmt.Sprint(cause))
	}
}
